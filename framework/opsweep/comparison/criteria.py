"""What a result must meet: an op's error budget, or thresholds that the user stated."""

from numbers import Real

from msgspec import Struct

from opsweep.errors import InputError


class Budget(Struct, frozen=True):
    """How much worse than the floor an op's result may be.

    An element's *excess* is its error beyond the floor's. It is counted in units of the larger of

    - one ULP of the output format at the reference, and
    - `eps * max(inner * |reference|, scale)`, the noise of the arithmetic inside the kernel.

    `scale` is the size of the terms that cancel, which `compare` takes for each element. `eps` is
    float32's (float64's for a float64 result), so noise hardly loosens the verdict on a 16-bit result.
    """

    worst: float = 2.0
    """The limit on the largest excess."""
    overall: float = 0.2
    """The limit on the mean excess. A tensor of `n` elements gets `worst / sqrt(n)` more."""
    inner: float = 1.0
    """About how many roundings the kernel makes on the way to one element."""
    stepwise: bool = False
    """The op stores its intermediates in the output format, so `eps` is that format's."""


EXACT = Budget(0.0, 0.0, 0.0)
"""The result must be the floor."""
ROUNDED = Budget(0.01, 0.01, 0.0)
"""Correctly rounded, with room for rounding to float32 on the way to a narrower format."""


class Criteria(Struct, frozen=True):
    """Stated thresholds replace the budget. Every one that is stated must hold."""

    budget: Budget = Budget()
    pcc: float | None = None
    atol: float | None = None
    rtol: float | None = None
    ulp: float | None = None

    def __post_init__(self) -> None:
        if self.pcc is not None and not (_is_number(self.pcc) and -1 <= self.pcc <= 1):
            raise InputError(f"pcc must be a number from -1 to 1, got {self.pcc!r}")
        for name, limit in (("atol", self.atol), ("rtol", self.rtol), ("ulp", self.ulp)):
            if limit is not None and not (_is_number(limit) and limit >= 0):
                raise InputError(f"{name} must be a number that is not negative, got {limit!r}")

    @property
    def bounds_elements(self) -> bool:
        """A stated threshold limits each element's error."""
        return self.atol is not None or self.rtol is not None or self.ulp is not None


def _is_number(value: object) -> bool:
    return isinstance(value, (float, Real)) and not isinstance(value, bool)
