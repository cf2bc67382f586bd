"""Finding the input values that bring a failure about, by planting them among harmless ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsweep.analysis.triage.spans import BLUR, Band, Span
from opsweep.analysis.triage.variants import Place, Variant, planted
from opsweep.formats import FORMATS, Format

_GRID = 100
_STEPS = (1.03, 1.2, 2, 8, 1e2, 1e4, 1e8, 1e16, 1e40, 1e80)


def find_bands(
    fails: Callable[[Variant], bool | None], failing: Variant, place: Place, harmless: Any
) -> list[Band]:
    """`fails` runs a vector. There are none unless one value by itself is enough."""
    span, form = failing.span(place), failing.format(place)
    if not span or not form or fails(failing.with_range(place, harmless)) is not False:
        return []

    def fails_with(*values: float) -> bool:
        return bool(fails(planted(failing, place, harmless, values)))

    finite = [each for each in span.specials if math.isfinite(each) and form.min <= each <= form.max]
    suspects = next((each for each in (finite, _grid(span, form)) if each and fails_with(*each)), [])
    while len(suspects) > 1:
        half = len(suspects) // 2
        suspects = suspects[:half] if fails_with(*suspects[:half]) else suspects[half:]
    if not suspects or not fails_with(value := suspects[0]):
        return []
    if value == 0:
        return [Band(0, 0, (1,), not form.is_float)]
    band = _around(value, fails_with, form)
    # The other sign may go wrong from another magnitude on.
    tried = [value, value * 100, math.copysign(form.max, value)] if band.high == math.inf else [value]
    held = (-each for each in tried if form.min <= -each <= form.max)
    if (opposite := next(filter(fails_with, held), None)) is None:
        return [band]
    other = _around(opposite, fails_with, form)
    if all(math.isclose(a, b, rel_tol=BLUR) for a, b in ((band.low, other.low), (band.high, other.high))):
        return [Band(min(band.low, other.low), max(band.high, other.high), (1, -1), band.whole)]
    return [band, other]


def _grid(span: Span, form: Format) -> list[float]:
    low, high = max(span.ordinary[0], form.min), min(span.ordinary[1], form.max)
    values = np.linspace(low, high, _GRID)
    if span.drawn.kind == "log_uniform":
        values = np.geomspace(span.drawn.args[0], span.drawn.args[1], _GRID // 2)
        values = np.concatenate([values, -values]) if low < 0 else values
    return sorted({_on_the_grid(each, form) for each in values.tolist()})


def _on_the_grid(value: float, form: Format) -> float:
    return float(f"{value:.3g}") if form.is_float else int(value)


def _around(value: float, fails_with: Callable[[float], bool], form: Format) -> Band:
    sign = 1 if value > 0 else -1
    least = max(form.tiny, FORMATS["float32"].tiny) / 8 if form.is_float else 1
    most = min(form.max if sign > 0 else -form.min, FORMATS["float32"].max)
    most = _on_the_grid(most * 0.99, form) if form.is_float else int(most)

    def edge(steps: Sequence[float]) -> float | None:
        """The last magnitude that fails; None if all do."""
        bad = abs(value)
        for step in steps:
            good = _on_the_grid(min(max(abs(value) * step, min(least, bad)), max(most, bad)), form)
            if good != bad and not fails_with(sign * good):
                while (middle := _between(bad, good, form)) not in (bad, good):
                    bad, good = (middle, good) if fails_with(sign * middle) else (bad, middle)
                return bad
            bad = good
        return None

    low, high = edge([1 / each for each in _STEPS]), edge(_STEPS)
    return Band(low or int(not form.is_float), high or math.inf, (sign,), not form.is_float)


def _between(one: float, other: float, form: Format) -> float:
    return _on_the_grid(math.sqrt(one * other), form) if form.is_float else (one + other) // 2
