"""One run, from the request to its last stored result."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from opsweep import query
from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InputError
from opsweep.isolation import Template
from opsweep.model import FAILURES, Result, Run
from opsweep.modules import SweepFolder, find_folder
from opsweep.modules.sources import is_installed
from opsweep.project import python_digest, working_tree
from opsweep.runner.continuation import continued, earlier_run, remaining, shared_run, with_source_of_failures
from opsweep.runner.facts import facts
from opsweep.runner.false_starts import forget_a_false_start, noting_a_false_start
from opsweep.runner.in_process import InProcess
from opsweep.runner.job import Job, Workers
from opsweep.runner.pool import Pool
from opsweep.runner.recorder import Recorder
from opsweep.runner.request import Request
from opsweep.runner.reruns import Reruns
from opsweep.runner.schedule import Part, Schedule, make_schedule
from opsweep.settings import settings
from opsweep.store import Count, Store
from opsweep.store.intake import MIXED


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
    missing: int = 0
    """How many of the vectors that it was to run have no result."""
    of_shard: list[Count] | None = None
    """The counts of this shard alone, if it has just run from its start."""

    def count(self, wanted: Callable[[Count], object] = lambda _: True) -> int:
        return sum(each.results for each in self.counts if wanted(each))

    def __bool__(self) -> bool:
        return self.exit_status == 0

    @property
    def totals(self) -> dict[str, Any]:
        return query.tally(self.counts)

    @property
    def untested(self) -> str:
        """Why too little has a verdict for the run to count as a pass; empty if enough has."""
        is_whole = "shard" not in self.run.request or self.count() == self.run.planned
        # One shard of a small run may well get nothing but invalid vectors.
        if is_whole and not self.count(lambda each: each.status != "NOT_RUN"):
            return "nothing was run"
        problems = query.lacking_verdicts(self.run, self.of_shard or [], whole=False)
        if is_whole or self.of_shard is None:
            problems = problems or query.lacking_verdicts(self.run, self.counts, whole=is_whole)
        return "; ".join(map(str, problems))

    @property
    def exit_status(self) -> int:
        if self.planned is not None:
            return 2 if self.errors else 0
        if self.interrupted:
            return 130
        if self.undelivered or self.missing or self.count(lambda each: each.kind == "infrastructure"):
            return 3
        if self.errors or self.count(lambda each: each.kind == "module") or self.untested:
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

    With `failed`, it may name the run whose failures to run. Only a dry run does without a store.
    """
    progress = progress or Progress()
    if request.failed and run_id and not resume:
        request, run_id = with_source_of_failures(store, request, run_id)
    starting = partial(noting_a_false_start, None if dry_run else store, request, run_id, resume)
    with starting():
        if in_process and ray:
            raise InputError("choose one of --in-process and --ray")
        start = _prepare(store, template, request, run_id, resume, dry_run)
    run, request, folder, schedule = start.run, start.request, start.folder, start.schedule
    errors = list(map(str, schedule.errors))
    if dry_run or not store:
        planned = [
            {"module": part.module.name, "suite": part.suite, "backend": part.backend, "vectors": part.size}
            for part in schedule.parts
        ]
        return RunReport(run, [], errors, planned=planned)
    recorder, answered = Recorder(store), 0
    with suppress(KeyboardInterrupt), closing(recorder):
        for number, (job, parts) in enumerate(_jobs(schedule, folder, request)):
            with starting() if number == 0 else nullcontext():
                pool = _workers(replace(job, run_id=run.id), parts, template, workers, in_process, ray)
            with closing(pool):
                if number == 0:
                    _begin(store, run, request)
                    forget_a_false_start(store, run_id)
                    progress.start(run, schedule)
                answered += _run_job(pool, parts, request, recorder, progress)
        recorder.put_run(run := replace(run, finished=time.time()))
    counts = recorder.counts(run.id)
    written = schedule.files.write(store, run, resume or bool(request.shard)) if schedule.files else ()
    missing = schedule.size - answered
    if not (request.shard or request.failed or recorder.undelivered):
        missing = max(missing, (run.planned or 0) - sum(each.results for each in counts))
    return RunReport(
        run,
        counts,
        errors,
        interrupted=run.finished is None,
        undelivered=recorder.undelivered,
        written=written,
        missing=max(0, missing),
        of_shard=recorder.own_counts() if request.shard and not start.resumed else None,
    )


class _Start(NamedTuple):
    run: Run
    request: Request
    folder: SweepFolder
    schedule: Schedule
    """Of what is left to do."""
    resumed: bool = False


def _prepare(
    store: Store | None, template: Template, asked: Request, run_id: str | None, resume: bool, dry_run: bool
) -> _Start:
    if asked.backend:
        get_backend(asked.backend)
    request = asked.absolute()
    if run := earlier_run(store, request, run_id, resume) if store else None:
        request = continued(request, run)
    request = request.tagged()
    folder = find_folder(request.sweeps)
    schedule = make_schedule(store, folder, template, request, dry_run=dry_run)
    if not schedule.parts:
        raise InputError("\n".join(map(str, schedule.errors)))
    if not store or (dry_run and not run):
        return _Start(Run("", time.time()), request, folder, schedule)
    fresh = _new_run(run_id, folder, request, schedule)
    if request.shard and not run and not run_id:
        run_id, run = shared_run(store, request, fresh, schedule.parts)
        fresh, resume = replace(fresh, id=run_id), False
    if not run:
        return _Start(fresh, request, folder, schedule)
    changed = run.other_code(fresh)
    # Without --resume, a shard runs all its vectors again: no fingerprint sees all that a kernel reads.
    if resume:
        schedule.parts = remaining(schedule.parts, store, run.id)
    is_over = not schedule.size and (run.finished is not None or request.shard)
    if resume and not run_id and asked.stated() and (changed or is_over):
        return _prepare(store, template, asked, None, False, dry_run)
    if changed:
        raise InputError(f"run {run.id} tested other code: {changed}; start a new run")
    run = replace(
        run,
        finished=None,
        fingerprints=run.fingerprints | fresh.fingerprints,
        # A module may be broken on one shard's machine alone.
        errors=list(dict.fromkeys(run.errors + fresh.errors)) if request.shard else fresh.errors,
        planned=run.planned if request.failed else fresh.planned,
    )
    return _Start(run, request, folder, schedule, resume)


def _begin(store: Store, run: Run, request: Request) -> None:
    if not request.shard:
        store.put_run(run)
    elif MIXED in store.join_run(run).fingerprints.values():
        raise InputError(f"another shard of run {run.id} has other code or options; start a new run")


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
) -> int:
    """Returns how many tasks got a result."""
    reruns, answered = Reruns(), 0
    for results in pool.run(chain.from_iterable(part.tasks() for part in parts)):
        answered += len(results)
        recorder.add(results)
        progress.advance(results)
        if request.repeat > 1 and request.selection.data_seed is None:
            reruns.note(results)
    recorder.add(list(reruns.run(pool)))
    return answered


def _new_run(run_id: str | None, folder: SweepFolder, request: Request, schedule: Schedule) -> Run:
    jobs = [job for job, _ in _jobs(schedule, folder, request)]
    backends = {job.backend: get_backend(job.backend, job.options) for job in jobs}
    devices = {request.device or backend.arch for backend in backends.values()}
    code = working_tree(request.sweeps).code
    used = {path for part in schedule.parts for paths in part.module.code.values() for path in paths}
    run = Run(
        run_id or os.urandom(6).hex(),
        time.time(),
        tag=request.selection.tag or "",
        backend=",".join(backends),
        device=",".join(sorted(devices - {""})),
        seed=request.seed or 0,
        request=request.stated(),
        errors=schedule.errors,
        planned=schedule.planned,
        folder=str(folder.path),
        tree=code.tree,
        edits=code.edits,
        sources={path: python_digest(path) for path in {str(folder.path), *used} if not is_installed(path)},
        **facts(folder, schedule.parts),
    )
    return replace(run, branch=run.branch or code.branch)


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
