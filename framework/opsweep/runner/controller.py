"""One run, from the request to its last stored result."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from opsweep import query
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InputError
from opsweep.isolation import Template
from opsweep.model import FAILURES, Result, Run
from opsweep.modules import SweepFolder, find_folder
from opsweep.runner.facts import facts
from opsweep.runner.in_process import InProcess
from opsweep.runner.job import Job, Workers
from opsweep.runner.pinned import Pinned
from opsweep.runner.plan import Part, Plan, make_plan, remaining
from opsweep.runner.pool import Pool
from opsweep.runner.recorder import Recorder
from opsweep.runner.request import Request
from opsweep.settings import settings
from opsweep.store import Count, Filter, Store


class Progress:
    """Hears how a run goes. This one says nothing."""

    def start(self, run: Run, plan: Plan) -> None: ...

    def advance(self, results: Sequence[Result]) -> None: ...


@dataclass(frozen=True)
class RunReport:
    run: Run
    counts: list[Count]
    """Of the whole run, with what it had before it was resumed."""
    errors: list[str]
    """A line for each module or suite that is broken."""
    interrupted: bool = False

    def count(self, wanted: Callable[[Count], object] = lambda _: True) -> int:
        return sum(each.results for each in self.counts if wanted(each))

    @property
    def exit_status(self) -> int:
        if self.interrupted:
            return 130
        if self.count(lambda each: each.kind == "infrastructure"):
            return 3
        # One shard of a small run may well get nothing but invalid vectors.
        if self.errors or not (
            self.count(lambda each: each.status != "NOT_RUN") or "shard" in self.run.request
        ):
            return 2
        return int(self.count(lambda each: each.status in FAILURES) > 0)


def run_sweeps(
    store: Store,
    template: Template,
    request: Request,
    *,
    run_id: str | None = None,
    resume: bool = False,
    pinned: Sequence[Pinned] | None = None,
    workers: int | None = None,
    in_process: bool = False,
    progress: Progress | None = None,
) -> RunReport:
    """`run_id` names the run to resume, or else the new one. Shards that name the same run share it."""
    progress = progress or Progress()
    if request.backend:
        get_backend(request.backend)
    if request.sweeps:
        request = replace(request, sweeps=os.path.abspath(request.sweeps))
    request = replace(request, vector_files=tuple(map(os.path.abspath, request.vector_files)))
    run = _earlier_run(store, request, run_id, resume)
    if run:
        request = replace(Request.of(run), shard=request.shard or Request.of(run).shard)
    request = replace(
        request, selection=replace(request.selection, tag=request.selection.tag or settings().tag)
    )
    folder = find_folder(request.sweeps)
    plan = make_plan(store, folder, template, request, pinned)
    if not plan.parts:
        raise InputError("\n".join(plan.errors))
    if run:
        plan.parts = remaining(plan.parts, store, run.id)
    jobs = _jobs(plan, folder, request)
    run = replace(run, finished=None) if run else _new_run(run_id, folder, request, [job for job, _ in jobs])
    store.put_run(run)
    progress.start(run, plan)
    try:
        with closing(Recorder(store)) as recorder:
            for job, parts in jobs:
                job = replace(job, run_id=run.id)
                pool: Workers = (
                    InProcess(job) if in_process else Pool(job, template, workers or settings().workers)
                )
                with closing(pool):
                    for results in pool.run(chain.from_iterable(part.tasks() for part in parts)):
                        recorder.add(results)
                        progress.advance(results)
        store.put_run(run := replace(run, finished=time.time()))
    except KeyboardInterrupt:
        pass
    return RunReport(run, store.counts(Filter(run_ids=(run.id,))), plan.errors, run.finished is None)


def _earlier_run(store: Store, request: Request, run_id: str | None, resume: bool) -> Run | None:
    if run_id and not resume and (not re.fullmatch(r"\w[\w.-]{0,99}", run_id, re.ASCII) or run_id == "last"):
        raise InputError(f"{run_id!r} can't name a run: use up to 100 letters, digits, dots and dashes")
    if run_id:
        run = (
            query.find_run(store, run_id)
            if resume
            else next((r for r in store.runs() if r.id == run_id), None)
        )
        if run and not resume and not request.shard:
            raise InputError(f"run {run_id} exists already; add --resume to go on with it")
        if run and not request.fits(run):
            raise InputError(f"run {run.id} was started with other options: {run.request}")
        return run
    if not resume:
        return None
    tag = request.selection.tag or settings().tag
    # Imported runs have no request. With nothing to go on with, the same command starts afresh.
    fitting = [run for run in store.runs() if run.request and run.tag == tag and request.fits(run)]
    fitting = [run for run in fitting if request.shard in (None, Request.of(run).shard)]
    if not fitting and not request.stated():
        raise InputError("there is no run to resume")
    return max(fitting, key=lambda run: (run.finished is None, run.started), default=None)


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


def _jobs(plan: Plan, folder: SweepFolder, request: Request) -> list[tuple[Job, list[Part]]]:
    """The parts, grouped by the kind of worker that they need."""
    groups: dict[tuple[str, bool], list[Part]] = {}
    for part in plan.parts:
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
            revalidate=plan.loose,
            whole_machine=has_fixture,
        )
        jobs.append((job, parts))
    return jobs
