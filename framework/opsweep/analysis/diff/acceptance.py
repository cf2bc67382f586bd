"""Making results the baseline."""

import math
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.baseline import Entry, read_baseline, write_baseline
from opsweep.analysis.diff.changes import PCC_DIGITS
from opsweep.analysis.diff.sides import State, States, StoredSide, find_side, state_of
from opsweep.errors import InputError
from opsweep.model import PASSES, Selection
from opsweep.store import Store
from opsweep.values import plain


class Accepted(Struct, frozen=True):
    source: str
    passes: int
    failures: int
    new_failures: int
    """Those that the file didn't hold as failures before."""
    dropped: int


def accept(store: Store, path: Path, source: str, selection: Selection, *, afresh: bool = False) -> Accepted:
    """Write a side's results into the baseline. Unless `afresh`, what they don't cover stays as it was."""
    query.resolve(store, selection)
    side = find_side(store, source, selection)
    if not isinstance(side, StoredSide):
        raise InputError(f"a baseline is made of stored results, and {source} is a baseline itself")
    before = {each.key: each for each in read_baseline(path)} if path.exists() and not afresh else {}
    entries, ran = dict(before), 0
    by_suite: dict[tuple[str, str], list[Entry]] = {}
    for each in before.values():
        by_suite.setdefault((each.module, each.suite), []).append(each)
    for (module, suite), known in by_suite.items():
        dropped = side.dropped(module, suite, (each.vector_id for each in known))
        for each in known:
            if each.vector_id in dropped and selection.has(module, suite):
                del entries[each.key]
    carried = side.carried()
    for module in side.modules | carried.keys():
        for state in _merged(side.states(module), carried.get(module, {})):
            key = (module, state.suite, state.vector_id, state.backend, state.arch)
            if state.ran:
                entries[key], ran = _settled(_entry(module, state), before.get(key)), ran + 1
            # A dead device or a broken sweep says nothing of the op.
            elif not state.broken:
                entries.pop(key, None)
    side.check_names()
    if not ran:
        raise InputError(f"nothing for a baseline: no selected vector ran in {side.label}")
    write_baseline(path, entries.values())
    failing = {key for key, each in entries.items() if each.status not in PASSES}
    new = sum(key not in before or before[key].status in PASSES for key in failing)
    return Accepted(side.label, len(entries) - len(failing), len(failing), new, len(before.keys() - entries))


def _merged(own: States, carried: States) -> Iterator[State]:
    """The failures that still stand are accepted with the side's own results, as the gate judges both.

    Not so one that the side passes on the same data: that is a fault of other code, such as a branch's.
    """
    states = {(each.vector_id, each.backend, each.arch): each for alike in own.values() for each in alike}
    for each in (each for alike in carried.values() for each in alike):
        ours = states.get(key := (each.vector_id, each.backend, each.arch))
        results = list(ours.results) if ours else []
        passed = {result.data_seed for result in results if result.status in PASSES}
        states[key] = state_of([old for old in each.results if old.data_seed not in passed] + results)
    return iter(states.values())


def _entry(module: str, state: State) -> Entry:
    assert state.result is not None
    assert state.status != "NOT_RUN"
    pcc = round(state.pcc, PCC_DIGITS) if state.pcc is not None and math.isfinite(state.pcc) else None
    params = query.jsonable(plain(state.result.params)) if state.failed else None
    return Entry(
        module,
        state.suite,
        state.vector_id,
        state.backend,
        state.arch,
        state.status,
        pcc,
        state.faults,
        params,
        {name: _rounded(figure) for name, figure in state.size.items()},
    )


def _rounded(figure: float) -> float:
    rounded = float(f"{figure:.2g}")
    return int(rounded) if rounded.is_integer() and rounded < 1e9 else rounded


def _settled(entry: Entry, before: Entry | None) -> Entry:
    """The last digits of a figure differ between machines, and are no reason to change a line."""
    sizes = (entry.size, before.size if before else {})
    if sizes[0].keys() == sizes[1].keys() and all(
        math.isclose(figure, sizes[1][name], rel_tol=0.2) for name, figure in entry.size.items()
    ):
        entry = replace(entry, size=sizes[1])
    if before is None or before.pcc is None or entry.pcc is None:
        return entry
    return replace(entry, pcc=before.pcc) if abs(before.pcc - entry.pcc) < 1.5 * 10**-PCC_DIGITS else entry
