"""How one vector's result differs from its earlier one."""

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opsweep.analysis.diff.sides import State
from opsweep.analysis.severity import MUCH_WORSE, growth
from opsweep.analysis.signature import quote, signature
from opsweep.model import Result, Status
from opsweep.store.upgrade import failure_in
from opsweep.values import plain

REGRESSIONS = ("newly_failing", "fails_differently", "stopped_running", "missing", "incomplete")
CHANGES = (*REGRESSIONS, "fixed", "less_accurate", "more_accurate", "slower", "faster", "added", "removed")
DRIFT = 2.0
"""The factor by which an error or a time must change."""
PCC_DIGITS = 5
_LEAST_PCC = 5 * 10.0**-PCC_DIGITS
_PCC_FALL = 0.25
"""A fall that is much worse even where 1 - PCC has no room to grow tenfold."""
_LEAST_ULP = 1.0
_LEAST_MS = {"e2e_ms": 1.0, "duration_ms": 50.0}
"""Smaller differences are noise. A whole vector's time takes in start-up and the reference."""
_facts = attrgetter("message", "trace", "kind", "failure")


class Change(Struct, frozen=True, gc=False):
    change: str
    vector_id: str
    module: str
    suite: str
    backend: str
    params: str
    before: Status | None
    after: Status | None
    detail: str
    result: Result | None
    """The later one."""

    @classmethod
    def of(cls, change: str, module: str, old: State | None, new: State | None, detail: str = "") -> "Change":
        state = new or old
        assert state is not None
        params = next((each.result.params for each in (new, old) if each and each.result), "")
        statuses = (old.status if old else None), (new.status if new else None)
        result = new.result if new else None
        return cls(
            change, state.vector_id, module, state.suite, state.backend, params, *statuses, detail, result
        )

    def record(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__struct_fields__ if name != "result"}
        return fields | {"params": plain(self.params) if self.params else {}}


def verdict_change(old: State | None, new: State) -> tuple[str, str] | None:
    if old is None or not old.ran:
        if new.failed and new.status != "XFAIL":
            return "newly_failing", _said(new)
        if new.broken and not (old and old.broken):
            return "stopped_running", _said(new)
        return ("added", "") if new.ran else None
    if not new.ran:
        return "stopped_running", _said(new)
    if new.failed and not old.failed:
        return "newly_failing", _said(new)
    if old.failed and not new.failed:
        return "fixed", f"was {', '.join(old.faults) or 'failing'}"
    if new.failed and _fails_differently(old, new):
        return "fails_differently", f"{_said(new)}; was {', '.join(old.faults)}"
    if new.failed and (grown := _growth(old, new)):
        return "newly_failing", f"much worse: {grown}"
    return None


def _growth(old: State, new: State) -> str:
    if not old.results and not old.accepted:  # a baseline's line without faults accepts any failure
        return ""
    was, now = old.size, new.size
    if grown := growth(was, now):
        return grown
    # Beside a NaN the PCC is 0, where opsweep 0.1 gave that of the other elements.
    if old.pcc is None or new.pcc is None or now.get("non_finite") or "excess" in was:
        return ""
    is_further = _moved(1 - old.pcc, 1 - new.pcc, MUCH_WORSE, MUCH_WORSE * _LEAST_PCC) > 0
    if is_further or old.pcc - new.pcc > _PCC_FALL:
        return f"PCC {old.pcc:.6g} -> {new.pcc:.6g}"
    return ""


def _fails_differently(old: State, new: State) -> bool:
    # Most known failures recur word for word, which spares working out their signatures.
    was, now = (list(map(_facts, state.results)) for state in (old, new))
    if now and was == now:
        return False
    known = set(old.faults)
    if not known or set(new.faults) <= known:
        return False
    return not new.results or any(known.isdisjoint(_signatures(each)) for each in new.results if each.failed)


def _signatures(result: Result) -> Iterator[str]:
    """opsweep 0.1 took some of a module's own words for a symptom, and its baselines hold that."""
    yield str(signature(result))
    if result.failure and result.failure.symptom == "reported":
        yield str(signature(replace(result, failure=failure_in(result.kind, result.message))))


def _said(state: State) -> str:
    message = state.result and state.result.message
    return quote(message, 200) if message else ", ".join(state.faults)


def drifts(old: State, new: State, factor: float) -> list[tuple[str, str]]:
    found = []
    before, after = old.result, new.result
    errors = [("PCC", old.pcc, new.pcc, _LEAST_PCC)]
    if before and after:
        errors.append(("ULP", before.ulp, after.ulp, _LEAST_ULP))
        if before.data_seed != after.data_seed:  # other data has another error
            errors.clear()
    for name, was, now, least in errors:
        if was is None or now is None:
            continue
        sizes = (1 - was, 1 - now) if name == "PCC" else (was, now)
        if way := _moved(*sizes, factor, least):
            found.append(("less_accurate" if way > 0 else "more_accurate", f"{name} {was:.6g} -> {now:.6g}"))
            break
    if before and after and not new.failed:
        name = "duration_ms" if None in (before.e2e_ms, after.e2e_ms) else "e2e_ms"
        was, now = getattr(before, name), getattr(after, name)
        if way := _moved(was, now, factor, _LEAST_MS[name]):
            found.append(("slower" if way > 0 else "faster", f"{was:.3g} ms -> {now:.3g} ms"))
    return found


def _moved(was: float, now: float, factor: float, least: float) -> int:
    """1 if it grew by the factor, -1 if it fell by it. NaN is the worst that an error can be."""
    was, now = (math.inf if each != each else each for each in (was, now))
    if abs(now - was) >= least and max(was, now) >= factor * min(was, now):
        return 1 if now > was else -1
    return 0
