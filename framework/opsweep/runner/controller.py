"""One run, from the request to its last stored result."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opsweep import query
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InputError
from opsweep.isolation import Template
from opsweep.model import FAILURES, Result, Run
from opsweep.modules import SweepFolder, find_folder
from opsweep.runner.continuation import continued, earlier_run, remaining, shared_run
from opsweep.runner.facts import facts
from opsweep.runner.in_process import InProcess
from opsweep.runner.job import Job, Workers
from opsweep.runner.pool import Pool
from opsweep.runner.recorder import Recorder
from opsweep.runner.request import Request
from opsweep.runner.reruns import Reruns
from opsweep.runner.schedule import Part, Schedule, make_schedule
from opsweep.settings import settings
from opsweep.store import Count, Store


class Progress:
    """Hears how a run goes. This one says nothing."""

    def start(self, run: Run, schedule: Schedule) -> None: ...

    def advance(self, results: Sequence[Result]) -> None: ...


@dataclass(frozen=True)
class RunReport:
    run: Run
    counts: list[Count]
    """Of the whole run, with what it had before it was resumed."""
    errors: list[str]
    """A line for each module or suite that is broken."""
    interrupted: bool = False
    undelivered: str = ""
    """Why the store doesn't have every result yet, if it doesn't."""
    written: Sequence[Path] = ()
    """The files that the request's `origin` asked for."""
    planned: list[dict[str, Any]] | None = None
    """Of a dry run: how many `vectors` each `module`, `suite` and `backend` would run."""

    def count(self, wanted: Callable[[Count], object] = lambda _: True) -> int:
        return sum(each.results for each in self.counts if wanted(each))

    def __bool__(self) -> bool:
        return self.exit_status == 0

    @property
    def totals(self) -> dict[str, Any]:
        return query.tally(self.counts)

    @property
    def exit_status(self) -> int:
        if self.planned is not None:
            return 2 if self.errors else 0
        if self.interrupted:
            return 130
        if self.undelivered or self.count(lambda each: each.kind == "infrastructure"):
            return 3
        if self.errors or self.count(lambda each: each.kind == "module"):
            return 2
        # One shard of a small run may well get nothing but invalid vectors.
        if not (self.count(lambda each: each.status != "NOT_RUN") or "shard" in self.run.request):
            return 2
        return int(self.count(lambda each: each.status in FAILURES) > 0)


def run_sweeps(
    store: Store | None,
    template: Template,
    request: Request,
    *,
    run_id: str | None = None,
    resume: bool = False,
    dry_run: bool = False,
    workers: int | None = None,
    in_process: bool = False,
    ray: str | None = None,
    progress: Progress | None = None,
) -> RunReport:
    """`run_id` names the run to resume, or else the new one. Shards that name the same run share it.

    Only a dry run does without a store.
    """
    progress = progress or Progress()
    if in_process and ray:
        raise InputError("choose one of --in-process and --ray")
    if request.backend:
        get_backend(request.backend)
    request = request.absolute()
    if run := earlier_run(store, request, run_id, resume) if store else None:
        request = continued(request, run)
    request = replace(
        request, selection=replace(request.selection, tag=request.selection.tag or settings().tag)
    )
    folder = find_folder(request.sweeps)
    schedule = make_schedule(store, folder, template, request, dry_run=dry_run)
    if not schedule.parts:
        raise InputError("\n".join(schedule.errors))
    if dry_run or not store:
        parts = remaining(schedule.parts, store, run.id) if store and run else schedule.parts
        planned = [
            {"module": part.module.name, "suite": part.suite, "backend": part.backend, "vectors": part.size}
            for part in parts
        ]
        return RunReport(run or Run("", time.time()), [], schedule.errors, planned=planned)
    fresh = _new_run(run_id, folder, request, [job for job, _ in _jobs(schedule, folder, request)])
    if request.shard and not run and not run_id:
        run_id, run = shared_run(store, request, fresh.commit, schedule.parts)
        fresh = replace(fresh, id=run_id)
    if run:
        schedule.parts = remaining(schedule.parts, store, run.id)
    run = replace(run or fresh, finished=None)
    recorder = Recorder(store)
    with suppress(KeyboardInterrupt), closing(recorder):
        for number, (job, parts) in enumerate(_jobs(schedule, folder, request)):
            job = replace(job, run_id=run.id)
            with closing(_workers(job, parts, template, workers, in_process, ray)) as pool:
                if number == 0:  # only now, so that a wrong device or cluster leaves no empty run behind
                    store.put_run(run)
                    progress.start(run, schedule)
                _run_job(pool, parts, request, recorder, progress)
        recorder.put_run(run := replace(run, finished=time.time()))
    counts = recorder.counts(run.id)
    written = schedule.files.write(store, run, resume or bool(request.shard)) if schedule.files else ()
    return RunReport(run, counts, schedule.errors, run.finished is None, recorder.undelivered, written)


def _workers(
    job: Job, parts: list[Part], template: Template, count: int | None, in_process: bool, ray: str | None
) -> Workers:
    if in_process:
        return InProcess(job)
    if not ray:
        return Pool(job, template, count or settings().workers)
    if not find_spec("ray"):
        raise InputError("--ray needs Ray: install opsweep with its `ray` extra")
    from opsweep.runner.cluster.pool import RayPool

    return RayPool(job, ray, {package for part in parts for package in part.module.packages}, count)


def _run_job(
    pool: Workers, parts: list[Part], request: Request, recorder: Recorder, progress: Progress
) -> None:
    reruns = Reruns()
    for results in pool.run(chain.from_iterable(part.tasks() for part in parts)):
        recorder.add(results)
        progress.advance(results)
        if request.repeat > 1 and request.selection.data_seed is None:
            reruns.note(results)
    recorder.add(list(reruns.run(pool)))


def _new_run(run_id: str | None, folder: SweepFolder, request: Request, jobs: Sequence[Job]) -> Run:
    backends = {job.backend: get_backend(job.backend, job.options) for job in jobs}
    devices = {request.device or backend.arch for backend in backends.values()}
    return Run(
        run_id or os.urandom(6).hex(),
        time.time(),
        tag=request.selection.tag or "",
        backend=",".join(backends),
        device=",".join(sorted(devices - {""})),
        seed=request.seed or 0,
        request=request.stated(),
        **facts(folder, chain.from_iterable(backend.libraries for backend in backends.values())),
    )


def _jobs(schedule: Schedule, folder: SweepFolder, request: Request) -> list[tuple[Job, list[Part]]]:
    """The parts, grouped by the kind of worker that they need."""
    groups: dict[tuple[str, bool], list[Part]] = {}
    for part in schedule.parts:
        groups.setdefault((part.backend, part.module.has_fixture), []).append(part)
    options = BackendOptions(request.device, request.watcher, request.device_perf)
    jobs = []
    for (backend, has_fixture), parts in groups.items():
        job = Job(
            folder,
            backend,
            options,
            tag=request.selection.tag or "",
            preload=tuple(dict.fromkeys(name for part in parts for name in part.module.preload)),
            timeout=request.timeout,
            perf=request.perf,
            skip_on_timeout=request.skip_on_timeout,
            revalidate=schedule.loose,
            whole_machine=has_fixture,
        )
        jobs.append((job, parts))
    return jobs
