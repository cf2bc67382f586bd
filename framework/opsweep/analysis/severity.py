"""How large a failure is, and when another is much worse."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

from opsweep.model import Result

Measure = Literal["excess", "atol", "wrong", "non_finite"]
MUCH_WORSE = 10.0
"""Other data moves one fault's figures by far less than this factor."""
_NAMES: dict[Measure, str] = {
    "excess": "error over the budget",
    "atol": "largest error",
    "wrong": "wrong elements",
    "non_finite": "wrong NaNs or infinities",
}


def size_of(results: Iterable[Result]) -> dict[Measure, float]:
    """The worst of each measure that the failures among them have."""
    size: dict[Measure, float] = {}
    for each in results:
        for name, figure in _measures(each).items() if each.failed else ():
            if figure is not None:
                size[name] = max(size.get(name, 0), math.inf if math.isnan(figure) else figure)
    return size


def _measures(result: Result) -> dict[Measure, float | None]:
    failure = result.failure
    if failure is None or (failure.wrong is None and failure.non_finite is None):
        return {"atol": result.atol}
    counts: dict[Measure, float | None] = {"wrong": failure.wrong or 0, "non_finite": failure.non_finite or 0}
    # The excess over a stated limit may be as near to zero as it likes, so its ratio says nothing.
    if failure.excess is None or failure.check == "thresholds":
        return counts | {"atol": result.atol}
    return counts | {"excess": failure.excess}


def growth(was: Mapping[Measure, float], now: Mapping[Measure, float]) -> str:
    """In words, a measure that is much worse; empty if none is."""
    for name, words in _NAMES.items():
        if name in was and name in now:
            least = 1 if name in ("excess", "wrong") else 0
            if now[name] > MUCH_WORSE * max(was[name], least):
                return f"{words} {was[name]:.3g} -> {now[name]:.3g}"
    return ""
