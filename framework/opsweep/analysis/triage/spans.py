"""Which values a range gives, as far as its text tells."""

import math
from statistics import NormalDist
from typing import Any

from msgspec import Struct

from opsweep.errors import InputError
from opsweep.inputs import Range, parse_range
from opsweep.inputs.notation import FLOAT32_MAX

_USUAL_SPECIALS = (0.0, 1.0, -1.0, math.inf, -math.inf, math.nan, FLOAT32_MAX, -FLOAT32_MAX, 2.0**-127)
_DEVIATIONS = 4
_MOST_OFFSET = 1e6
_TOP_BITS = (2**7, 2**15, 2**31)
BLUR = 0.02
"""How far the edge of a band may move with the dtype that rounds a value."""


class Band(Struct, frozen=True):
    """Finite values with a magnitude from `low` to `high`, and one of the `signs`."""

    low: float
    high: float
    signs: tuple[int, ...]
    whole: bool = False

    def intervals(self, wider: float = 0) -> list[tuple[float, float]]:
        low, high = self.low * (1 - wider), self.high * (1 + wider)
        if self.whole:
            low, high = self.low, self.high
        if high > low == 0:
            low = math.ulp(0)
        return [(low, high) if sign > 0 else (-high, -low) for sign in self.signs]

    def __str__(self) -> str:
        low, high = (f"{each:,.0f}" if self.whole else f"{each:g}" for each in (self.low, self.high))
        from_zero, endless = self.low <= int(self.whole), self.high == math.inf
        if self.high == 0:
            return "zeros"
        if len(self.signs) > 1:
            if endless:
                return f"large values, of magnitude {low} or more"
            if from_zero:
                return f"small values, of magnitude {high} or less"
            return f"values of magnitude {low} to {high}"
        if from_zero and endless:
            return "positive values" if self.signs[0] > 0 else "negative values"
        if self.signs[0] < 0:
            return f"values of -{low} or less" if endless else f"values from -{high} to {-self.low:g}"
        size = "large " if 16 <= self.low < self.high / 1000 else ""
        if endless and self.whole and self.low in _TOP_BITS:
            return "values with the top bit set"
        return f"large values, of {low} or more" if endless else f"{size}values from {low} to {high}"


class Span(Struct, frozen=True):
    drawn: Range
    ordinary: tuple[float, float]
    specials: tuple[float, ...]

    @classmethod
    def of(cls, value: Any) -> "Span | None":
        try:
            drawn = parse_range(value)
        except InputError:  # a module with its own `run` may mean something else by the name
            return None
        low, high = drawn.bounds
        if drawn.kind == "normal":
            low, high = (drawn.args[0] + way * _DEVIATIONS * drawn.args[1] for way in (-1, 1))
        specials = (drawn.values or _USUAL_SPECIALS) if drawn.share else ()
        if drawn.kind in ("masked", "non_finite"):
            specials += (-math.inf,)
        if drawn.kind == "non_finite":
            specials += (math.inf, math.nan) if drawn.args[2] else (math.inf,)
        return cls(drawn, (low, high), specials)

    def __str__(self) -> str:
        return str(self.drawn.value)

    @property
    def finite(self) -> tuple[float, float]:
        """The least and greatest value but for infinities."""
        values = [*self.ordinary, *filter(math.isfinite, self.specials)]
        return min(values), max(values)

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.specials))

    @property
    def holds_zero(self) -> bool:
        low, high = self.finite
        return self.drawn.holds_zero and low <= 0 <= high

    @property
    def offset(self) -> float:
        """The size of the mean, in standard deviations."""
        low, high = self.ordinary
        spread = self.drawn.args[1] if self.drawn.kind == "normal" else (high - low) / math.sqrt(12)
        if self.drawn.kind == "by_row":  # of a row, which is what an op reduces
            return 100
        mean = abs(low + high) / 2
        return float(f"{mean / max(spread, mean / _MOST_OFFSET):.2g}") if mean else 0

    def expected(self, band: Band, elements: int, wider: float) -> float:
        """How many of a tensor's elements lie in the band."""
        count = 0.0
        for low, high in band.intervals(wider):
            if any(low <= each <= high for each in filter(math.isfinite, self.specials)):
                # Each special value is placed once, if there is room.
                count += math.inf if elements >= len(self.specials) else 1
            count += elements * (1 - self.drawn.share) * self._share(low, high + int(band.whole))
        return count

    def _share(self, low: float, high: float) -> float:
        start, end = self.ordinary
        if start == end:
            return float(low <= start <= high)
        if high < start or end < low:
            return 0
        if self.drawn.kind == "normal":
            below = NormalDist(*self.drawn.args).cdf
            return below(high) - below(low)
        if self.drawn.kind == "log_uniform":
            start, end, signed = self.drawn.args
            near, far = sorted(min(max(abs(each), start), end) for each in (low, high))
            return math.log(far / near) / math.log(end / start) / (1 + signed) if start < end else 1
        return (min(high, end) - max(low, start)) / (end - start)
