"""Making results the baseline."""

import math
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.baseline import Entry, read_baseline, write_baseline
from opsweep.analysis.diff.changes import PCC_DIGITS
from opsweep.analysis.diff.sides import State, StoredSide, find_side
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
    for module in side.modules:
        for state in (state for states in side.states(module).values() for state in states):
            key = (module, state.suite, state.vector_id, state.backend, state.arch)
            if state.ran:
                entries[key], ran = _settled(_entry(module, state), before.get(key)), ran + 1
            # A dead device or a broken sweep says nothing of the op.
            elif state.result and state.result.kind not in ("infrastructure", "module"):
                entries.pop(key, None)
    side.check_names()
    if not ran:
        raise InputError(f"nothing for a baseline: no selected vector ran in {side.label}")
    write_baseline(path, entries.values())
    failing = {key for key, each in entries.items() if each.status not in PASSES}
    new = sum(key not in before or before[key].status in PASSES for key in failing)
    return Accepted(side.label, len(entries) - len(failing), len(failing), new, len(before.keys() - entries))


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
    )


def _settled(entry: Entry, before: Entry | None) -> Entry:
    """The last digit of a PCC differs between machines, and is no reason to change a line."""
    if before is None or before.pcc is None or entry.pcc is None:
        return entry
    return replace(entry, pcc=before.pcc) if abs(before.pcc - entry.pcc) < 1.5 * 10**-PCC_DIGITS else entry
