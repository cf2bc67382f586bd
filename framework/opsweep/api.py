"""opsweep from a script or a notebook. Each function does what the command of its name does.

Workers never import the calling script, so it needs no `if __name__ == "__main__"` guard.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from opsweep import generation, query
from opsweep.errors import InputError
from opsweep.isolation import Template
from opsweep.model import Selection, read_selection
from opsweep.modules import find_folder
from opsweep.runner import Request, RunReport, run_sweeps
from opsweep.store import NoStore, open_store
from opsweep.values import dumps, plain, show

if TYPE_CHECKING:
    import pandas as pd

    from opsweep.analysis.triage import Triage

Place = str | os.PathLike[str] | None
Names = str | Sequence[str]


def generate(
    module: Names = (),
    *,
    suite: Names = (),
    tag: str | None = None,
    sample: int | None = None,
    strength: int | None = None,
    seed: int = 0,
    dry_run: bool = False,
    sweeps: Place = None,
    store: Place = None,
) -> list[generation.Generated]:
    """Expand suites into the store. If a module is broken, this raises once the others are done."""
    selection, thinning = _select(module, suite, tag=tag), generation.Thinning.of(sample, strength, seed)
    with ExitStack() as stack:
        template, opened = stack.enter_context(Template()), None
        with suppress(NoStore):
            opened = stack.enter_context(open_store(store, create=not dry_run))
        done = generation.generate(
            opened, find_folder(sweeps), selection, template, thinning, dry_run=dry_run
        )
    if done.errors:
        raise InputError("\n".join(done.errors))
    return done.suites


def run(
    module: Names = (),
    *,
    suite: Names = (),
    vector_id: Names = (),
    where: Mapping[str, Any] | None = None,
    tag: str | None = None,
    backend: str | None = None,
    device: str | None = None,
    sample: int | None = None,
    strength: int | None = None,
    seed: int | None = None,
    data_seed: int | None = None,
    repeat: int = 1,
    timeout: float | None = None,
    failed: bool = False,
    resume: bool = False,
    run_id: str | None = None,
    workers: int | None = None,
    in_process: bool = False,
    ray: str | None = None,
    sweeps: Place = None,
    store: Place = None,
) -> RunReport:
    """Run the selected vectors and store their results. The report is true if nothing went wrong."""
    request = Request(
        _select(module, suite, vector_id, where, tag=tag, data_seed=data_seed),
        sweeps=os.fspath(sweeps) if sweeps else None,
        backend=backend,
        device=device,
        seed=seed,
        repeat=repeat,
        thinning=generation.Thinning.of(sample, strength, seed),
        failed=failed,
        timeout=timeout,
    )
    with Template() as template, open_store(store, create=True) as opened:
        report = run_sweeps(
            opened,
            template,
            request,
            run_id=run_id,
            resume=resume,
            workers=workers,
            in_process=in_process,
            ray=ray,
        )
    if report.interrupted:
        raise KeyboardInterrupt
    return report


def results(
    store: Place = None,
    *,
    module: Names = (),
    suite: Names = (),
    vector_id: Names = (),
    where: Mapping[str, Any] | None = None,
    status: Names = (),
    metric: Names = (),
    run_id: str | None = None,
    data_seed: int | None = None,
    tag: str | None = None,
    backend: str | None = None,
    all: bool = False,
) -> pd.DataFrame:
    """Stored results, a row each and a column an axis. `metric` takes bounds such as `"pcc<0.99"`."""
    exact = {"run_id": run_id, "data_seed": data_seed, "tag": tag, "backend": backend, "all": all}
    selection = _select(
        module, suite, vector_id, where, statuses=_names(status), thresholds=_names(metric), **exact
    )
    with open_store(store) as opened:
        return query.frame(query.results(opened, selection))


def triage(
    store: Place = None,
    *,
    module: Names = (),
    suite: Names = (),
    where: Mapping[str, Any] | None = None,
    run_id: str | None = None,
    tag: str | None = None,
    backend: str | None = None,
    all: bool = False,
    causes: bool = True,
    sweeps: Place = None,
) -> Triage:
    """Group the failures, each group with its rule. `causes` replays an example of each to find its cause."""
    from opsweep.analysis.triage import triage_store
    from opsweep.analysis.triage.causes import with_causes

    selection = _select(module, suite, (), where, run_id=run_id, tag=tag, backend=backend, all=all)
    with open_store(store) as opened:
        found = triage_store(opened, selection)
        if not causes or not found.groups:
            return found
        with Template() as template:
            return with_causes(found, opened, template, find_folder(sweeps), limit=len(found.groups))


def _names(names: Names) -> Iterable[str]:
    return (names,) if isinstance(names, str) else names


def _select(
    module: Names, suite: Names, vector_id: Names = (), where: Mapping[str, Any] | None = None, **more: Any
) -> Selection:
    conditions = [f"{name}={show(plain(dumps(value)))}" for name, value in (where or {}).items()]
    return read_selection(
        modules=_names(module), suites=_names(suite), vector_ids=_names(vector_id), where=conditions, **more
    )
