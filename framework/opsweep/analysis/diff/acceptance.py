"""Making results the baseline."""

import math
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
    unconfirmed: int = 0
    """Vectors with a failure that is not accepted, as only other code is known to have it."""


def accept(store: Store, path: Path, source: str, selection: Selection, *, afresh: bool = False) -> Accepted:
    """Write a side's results into the baseline. Unless `afresh`, what they don't cover stays as it was.

    Earlier failures that still stand are accepted with them, if they were found in the same code. Any other
    may since have been fixed, and accepting it would let the fault come back unseen.
    """
    query.resolve(store, replace(selection, all=True))
    side = find_side(store, source, selection)
    if not isinstance(side, StoredSide):
        raise InputError(f"a baseline is made of stored results, and {source} is a baseline itself")
    if source.removeprefix("run:") == "last" and (stale := query.staleness(side.runs[0])):
        raise InputError(f"{stale[0].text}, or name the run to accept it all the same")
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
    carried, unconfirmed = side.carried(), 0
    for module in side.modules | carried.keys():
        states = _by_key(module, side.states(module))
        failures = _by_key(module, carried.get(module, {}))
        for key, failure in failures.items():
            if key in states and not states[key].ran:
                continue
            results = [each for each in failure.results if side.known[each.run_id].has_code_of(side.runs[-1])]
            own = states.get(key)
            unconfirmed += not results and not (own and own.failed)
            if results:
                states[key] = state_of([*results, *(own.results if own else ())])
        for key, state in states.items():
            if state.ran:
                entries[key], ran = _settled(_entry(module, state), before.get(key)), ran + 1
            elif state.broken:  # a dead device or a broken sweep says nothing of the op
                continue
            elif key in failures:
                entries[key] = _entry(module, state)
            else:
                entries.pop(key, None)
    side.check_names()
    if not ran:
        raise InputError(f"nothing for a baseline: no selected vector ran in {side.label}")
    write_baseline(path, entries.values())
    failing, failed = _failing(entries), _failing(before)
    passes = sum(each.status in PASSES for each in entries.values())
    return Accepted(
        side.label, passes, len(failing), len(failing - failed), len(before.keys() - entries), unconfirmed
    )


def _by_key(module: str, states: States) -> dict[tuple[str, ...], State]:
    return {
        (module, each.suite, each.vector_id, each.backend, each.arch): each
        for alike in states.values()
        for each in alike
    }


def _failing(entries: dict[tuple[str, ...], Entry]) -> set[tuple[str, ...]]:
    return {key for key, each in entries.items() if each.status not in (*PASSES, "NOT_RUN")}


def _entry(module: str, state: State) -> Entry:
    assert state.result is not None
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
