"""Which run a request belongs to, and what is left to do in it."""

import json
import os
import re
import time
from collections.abc import Iterable
from itertools import compress, count

from msgspec.structs import replace

from opsweep import query
from opsweep.errors import InputError
from opsweep.model import Run
from opsweep.project import project_name
from opsweep.runner.request import Request
from opsweep.runner.schedule import Part
from opsweep.settings import settings
from opsweep.store import Filter, Store
from opsweep.values import fragment_hash

_PIPELINE_VARIABLES = (
    "GITHUB_RUN_ID",
    "GITHUB_RUN_ATTEMPT",
    "CI_PIPELINE_ID",
    "BUILDKITE_BUILD_ID",
    "BUILD_TAG",
)


def earlier_run(store: Store, request: Request, run_id: str | None, resume: bool) -> Run | None:
    """The run to go on with; None to start one."""
    if run_id and resume:
        run: Run | None = query.find_run(store, run_id, request.selection.tag)
    elif run_id:
        if not re.fullmatch(r"\w[\w.-]{0,99}", run_id, re.ASCII) or run_id == "last":
            raise InputError(f"{run_id!r} can't name a run: use up to 100 letters, digits, dots and dashes")
        run = _with_id(store, run_id)
        if run and not request.shard:
            raise InputError(f"run {run_id} exists already; add --resume to go on with it")
    else:
        return _to_resume(store, request) if resume else None
    if run and not run.request:
        raise InputError(f"run {run.id} was not made by `opsweep run`, so it can't go on")
    if run and not request.anywhere().fits(run):
        raise InputError(f"run {run.id} was started with other options: {json.dumps(run.request)}")
    return run


def with_source_of_failures(store: Store | None, request: Request, run_id: str) -> tuple[Request, str | None]:
    """With `--failed`, an id names the run whose failures are meant, or if there is none, the new run."""
    runs = store.runs() if store else []
    is_known = run_id.partition("~")[0] == "last" or any(run.id.startswith(run_id) for run in runs)
    is_shared = request.shard and any(
        run.id == run_id and run.request.get("failed") and "shard" in run.request for run in runs
    )
    if is_shared or not is_known:
        return request, run_id
    return replace(request, selection=replace(request.selection, run_id=run_id)), None


def _with_id(store: Store, run_id: str) -> Run | None:
    return next((run for run in store.runs() if run.id == run_id), None)


def _to_resume(store: Store, request: Request) -> Run | None:
    tag = request.selection.tag or settings().tag
    project = project_name()
    ours = [run for run in reversed(store.runs()) if run.tag == tag and run.is_of(project)]
    started = [run for run in ours if run.request and (run.fingerprints or not run.errors)]
    fitting = [run for run in started if request.fits(run)]
    # A command that was killed before its run was on record starts afresh.
    if not fitting and not request.stated():
        raise InputError("there is no run to resume")
    for run in fitting:
        if run.finished is None or store.counts(Filter(run_ids=(run.id,), kinds=("infrastructure",))):
            return run
    return next(iter(fitting), None)


def continued(request: Request, run: Run) -> Request:
    """The run's own request, with this machine's paths. Without a shard, it stands for the whole run."""
    first = Request.of(run)
    paths = {
        "sweeps": request.sweeps or first.sweeps,
        "vector_files": request.vector_files or first.vector_files,
    }
    return replace(first, shard=request.shard, **paths)


def shared_run(store: Store, request: Request, fresh: Run, parts: list[Part]) -> tuple[str, Run | None]:
    """An id that all the shards of one run come to without speaking to each other, and that run if it exists.

    A shard that has results under that id already, or has other code, belongs
    to a later run of the same command.
    """
    assert request.shard
    pipeline = [value for name in _PIPELINE_VARIABLES if (value := os.environ.get(name))]
    asked = replace(request.anywhere(), shard=(1, request.shard[1])).stated()
    same = json.dumps([asked, fresh.commit, pipeline or time.strftime("%F", time.gmtime())])
    size = sum(part.size for part in parts)
    for attempt in count():
        run = _with_id(store, run_id := f"{fragment_hash(f'{same} {attempt}'):016x}"[:12])
        if run is None:
            break
        if not run.other_code(fresh) and sum(part.size for part in remaining(parts, store, run_id)) == size:
            break
    return run_id, run


def remaining(parts: Iterable[Part], store: Store, run_id: str) -> list[Part]:
    """The tasks that have no result in the run yet, or one that says their device was down."""

    def unfinished(part: Part) -> Part:
        chosen = Filter(run_ids=(run_id,), modules=(part.module.name,), suites=(part.suite,))
        done = {
            (each.vector_id, each.repeat) for each in store.results(chosen) if each.kind != "infrastructure"
        }
        left = bytes((task.vector.id, task.repeat) not in done for task in part.tasks())
        return Part(part.module, part.suite, part.backend, sum(left), lambda: compress(part.tasks(), left))

    begun = {(each.module, each.suite) for each in store.counts(Filter(run_ids=(run_id,)))}
    return [unfinished(part) if (part.module.name, part.suite) in begun else part for part in parts]
