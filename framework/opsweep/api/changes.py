"""What changed between results, and the baseline that it is judged by."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from opsweep.api.arguments import Names, Place, VectorFilter, check_above, select
from opsweep.errors import InputError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from opsweep.analysis.diff import Accepted, Diff


def diff(
    before: str | None = None,
    after: str = "last",
    *,
    backend: str | None = None,
    drift: float = 2.0,
    module: Names = (),
    store: Place = None,
    **selected: Unpack[VectorFilter],
) -> Diff:
    """What changed. Each side is a run, a commit, a backend, a baseline file, or `"baseline"`."""
    from opsweep.analysis.diff import diff
    from opsweep.store import open_store

    check_above(1, drift=drift)
    selection = select(selected, VectorFilter, module=module, backend=backend)
    with open_store(store) as opened:
        return diff(opened, before, after, selection, drift=drift)


def baseline(
    source: str | None = None,
    *,
    run_id: str | None = None,
    output: Place = None,
    replace: bool = False,
    module: Names = (),
    store: Place = None,
    **selected: Unpack[VectorFilter],
) -> tuple[Path, Accepted]:
    """Accept the results of a run, a commit or a backend into the baseline file, which this returns."""
    from opsweep.analysis.baseline import baseline_path
    from opsweep.analysis.diff import accept
    from opsweep.store import open_store

    if source and run_id:
        raise InputError("give SOURCE or --run-id, not both")
    selection, path = select(selected, VectorFilter, module=module), Path(output or baseline_path())
    source = f"run:{run_id}" if run_id else source or "last"
    with open_store(store) as opened:
        return path, accept(opened, path, source, selection, afresh=replace)
