"""What `accuracy` is asked, and what it finds."""

from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

Input = float | tuple[float, float]
"""A pair for a binary op."""


class Scope(Struct, frozen=True):
    dtype: str
    between: tuple[tuple[float, float], ...] = ()
    """One interval for all the inputs, or one for each. With none, every bit pattern is tried."""
    output: int = 0


class Description(Struct, frozen=True):
    """What only a worker knows of the op, since it takes the module to find out."""

    op: str
    backend: str
    operands: tuple[str, ...]
    """The prefixes of those that vary."""
    outputs: int
    reference_dtype: str
    ends: tuple[tuple[float, float], ...]
    """The first and last value of each."""
    axes: str
    """Those of a vector that makes the same call, encoded."""


class Band(Struct, frozen=True):
    low: float
    high: float
    """Of the first input."""
    values: int
    worst_ulp: float
    """Infinite where a NaN or infinity is wrong."""
    mean_ulp: float | None
    """Over the finite errors."""
    rounded: float
    """The share that is correctly rounded."""
    worst_input: Input
    note: str
    """What all its values share: `subnormal input`, `subnormal result`, or a `NaN` or `infinite` result."""
    bias: float | None


class Sample(Struct, frozen=True):
    input: Input
    got: float
    expected: float
    ulp: float


class Special(Struct, frozen=True):
    name: str
    input: Input
    got: float
    expected: float
    ulp: float


class Reversal(Struct, frozen=True):
    """Neighbouring inputs between which the result moves one way, and the reference the other."""

    inputs: tuple[Input, Input]
    got: tuple[float, float]
    expected: tuple[float, float]


class Accuracy(Struct, frozen=True):
    op: str
    backend: str
    dtype: str
    output: int
    outputs: int
    reference_dtype: str
    """In any but float64, the reference's own rounding is part of each error."""
    between: tuple[tuple[float, float], ...]
    """The first and last value of each input. Empty where every bit pattern was tried."""
    values: int
    """How many inputs, or pairs, were tried."""
    worst_ulp: float
    """Infinite if a NaN or infinity is wrong."""
    mean_ulp: float | None
    bias: float | None
    """The mean of `got - expected` in ULP."""
    magnitude_bias: float | None
    """The same, with errors away from zero as positive. It shows truncation, which cancels in `bias`."""
    misrounded: int
    wrong_nans: int
    """Where only one of the result and the reference is NaN."""
    wrong_infinities: int
    reversals: int
    first_reversal: Reversal | None
    worst: tuple[Sample, ...]
    """The largest finite errors, worst first, at most one for each power of two of the first input."""
    wrong: tuple[Sample, ...]
    """The first wrong NaN or infinity of each stretch of inputs that has them."""
    bands: tuple[Band, ...]
    """They cover every finite first input."""
    specials: tuple[Special, ...]
    inputs: np.ndarray
    """For plots: the finite values of the first input, rising, and evenly thinned to about 65,536."""
    ulps: np.ndarray
    """The worst error from each of `inputs` up to the next."""
    means: np.ndarray
    operands: tuple[str, ...]
    axes: str
    """These two are as in `Description`."""

    def record(self) -> dict[str, Any]:
        names = self.__struct_fields__[: self.__struct_fields__.index("inputs")]
        plain: dict[str, Any] = msgspec.to_builtins({name: getattr(self, name) for name in names})
        return plain
