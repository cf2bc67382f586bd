"""Values for a `range` axis, and the record that they are read into."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from opsweep.errors import InputError
from opsweep.inputs.notation import bounds, number, read

DEFAULT_SHARE = 0.125


@dataclass(frozen=True)
class Range:
    kind: str
    args: tuple[Any, ...]
    """The arguments of the function of that name in `inputs.draw`, after the shape."""
    nonzero: bool = False
    share: float = 0
    """The share of the elements that are special values."""
    values: tuple[float, ...] | None = None
    """The special values; None for those of the operand's dtype."""

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and greatest ordinary value."""
        if self.kind == "normal":
            return -math.inf, math.inf
        if self.kind in ("binary", "runs"):
            return 0, 1
        low, high = self.args[:2]
        if self.kind in ("symmetric", "checkerboard"):
            return -max(-low, high), max(-low, high)
        return (-high if self.kind == "log_uniform" and self.args[2] else low), high

    @property
    def holds_zero(self) -> bool:
        """Whether values at or right beside zero can be drawn."""
        if self.share and (self.values is None or 0 in self.values):
            return True
        banned = self.kind == "excluding" and self.args[2][0] < 0 < self.args[2][1]
        low, high = self.args if self.kind in ("symmetric", "checkerboard") else self.bounds
        return low <= 0 <= high and not (banned or self.nonzero or self.kind == "log_uniform")

    @property
    def value(self) -> Any:
        """The range as an axis holds it."""
        inner = ", ".join(map(str, self.args[:2]))
        text = {
            "uniform": inner,
            "log_uniform": f"log_uniform({inner}{', signed=True' if self.args[2:] == (True,) else ''})",
            "excluding": f"excluding({inner}, band={self.args[2:] and self.args[2]})",
        }.get(self.kind, f"{self.kind}({', '.join(map(str, self.args))})")
        if self.nonzero:
            text = f"nonzero({text})"
        if self.share:
            values = "" if self.values is None else f", values={list(self.values)}"
            share = "" if self.share == DEFAULT_SHARE else f", share={self.share}"
            text = f"special({text}{values}{share})"
        return self.args if text == inner else text


def _normal(mean: float = 0, std: float = 1) -> Range:
    mean, std = number(mean, "the mean of normal()"), number(std, "the std of normal()")
    if std <= 0:
        raise InputError(f"the std of normal() must be above zero, not {std}")
    return Range("normal", (mean, std))


def _log_uniform(low: float, high: float, signed: bool = False) -> Range:
    low, high = bounds((low, high), "log_uniform()")
    if low <= 0:
        raise InputError(f"log_uniform() starts above zero, not at {low}; signed=True adds negative values")
    return Range("log_uniform", (low, high, bool(signed)))


def _excluding(low: float, high: float, band: tuple[float, float] = (-1, 1)) -> Range:
    low, high = bounds((low, high), "excluding()")
    start, end = bounds(band, "the band of excluding()")
    if start <= low and high <= end:
        raise InputError(f"the band {band} leaves nothing of the range ({low}, {high})")
    return Range("excluding", (low, high, (start, end)))


def _binary(share: float = 0.5) -> Range:
    if not 0 <= number(share, "the share of binary()") <= 1:
        raise InputError(f"the share of binary() is from 0 to 1, not {share}")
    return Range("binary", (share,))


def _pattern(kind: str, low: float, high: float, *rest: Any) -> Range:
    return Range(kind, (*bounds((low, high), f"{kind}()"), *rest))


def _inner(ends: tuple[Any, ...]) -> Range:
    inner = parse_range(ends[0] if len(ends) == 1 else ends)
    if inner.share:
        raise InputError("special() goes outermost, and only once")
    return inner


def _nonzero(*ends: Any) -> Range:
    inner = _inner(ends)
    if inner.bounds == (0, 0):
        raise InputError("nonzero() needs a range that holds more than zero")
    return replace(inner, nonzero=True)


def _special(*ends: Any, values: Sequence[float] | None = None, share: float = DEFAULT_SHARE) -> Range:
    if not 0 < number(share, "the share of special()") <= 1:
        raise InputError(f"the share of special() is above 0 and at most 1, not {share}")
    if values is not None:
        if not isinstance(values, list | tuple) or not values:
            raise InputError(f"the values of special() are a list of numbers, not {values!r}")
        values = tuple(number(each, "each value of special()", finite=False) for each in values)
    return replace(_inner(ends or (-1, 1)), share=share, values=values)


_READERS: dict[str, Callable[..., Range]] = {
    "normal": _normal,
    "log_uniform": _log_uniform,
    "excluding": _excluding,
    "symmetric": lambda low, high: _pattern("symmetric", low, high),
    "checkerboard": lambda low, high: _pattern("checkerboard", low, high),
    "by_line": lambda low, high, dim=-1: _pattern("by_line", low, high, int(dim)),
    "non_finite": lambda low, high, nan=True: _pattern("non_finite", low, high, bool(nan)),
    "binary": _binary,
    "runs": lambda kept=1: Range("runs", (int(bool(kept)),)),
    "by_row": lambda low, high: _pattern("by_row", low, high),
    "masked": lambda low, high: _pattern("masked", low, high),
    "distinct": lambda low, high: _pattern("distinct", int(low), int(high)),
    "offsets": lambda low, high: _pattern("offsets", int(low), int(high)),
    "nonzero": _nonzero,
    "special": _special,
}


@lru_cache(maxsize=1024)
def _read(text: str) -> Range:
    return parse_range(read(text, _READERS, "range"))


def parse_range(value: Any) -> Range:
    """The record for a value of a `range` axis."""
    if isinstance(value, Range):
        return value
    return _read(value) if isinstance(value, str) else Range("uniform", bounds(value, "a range"))


def normal(mean: float = 0, std: float = 1) -> str:
    """Normally distributed values."""
    return _normal(mean, std).value


def log_uniform(low: float, high: float, signed: bool = False) -> str:
    """Magnitudes spread evenly over the powers of ten from `low` to `high`; half negative if `signed`."""
    return _log_uniform(low, high, signed).value


def excluding(low: float, high: float, band: tuple[float, float] = (-1, 1)) -> str:
    """Uniform values from `low` to `high`, with none inside `band`."""
    return _excluding(low, high, band).value


def nonzero(*ends: Any) -> str:
    """Values that are not zero once their dtype stores them. Takes `low, high`, or another range."""
    return _nonzero(*ends).value


def special(*ends: Any, values: Sequence[float] | None = None, share: float = DEFAULT_SHARE) -> str:
    """Ordinary values (`low, high`, or another range), with a share of them replaced by `values`.

    By default those are both zeros, 1, -1, both infinities, NaN, and the dtype's extreme numbers.
    """
    return _special(*ends, values=values, share=share).value
