"""Scalar arguments that follow from a vector's data seed."""

import math
import random
from typing import Any

from opsweep.errors import InputError
from opsweep.inputs.notation import bounds, read

_BFLOAT16_BITS = 8


def _limits(low: float, high: float, integer: bool = False) -> tuple[float, float, bool]:
    low, high = bounds((low, high), "scalar()")
    if integer and math.ceil(low) > math.floor(high):
        raise InputError(f"there is no whole number from {low} to {high}")
    return low, high, bool(integer)


def scalar(low: float, high: float, integer: bool = False) -> str:
    """An argument drawn from `low` to `high` for each vector: a bfloat16 value, or a whole number."""
    low, high, integer = _limits(low, high, integer)
    return f"scalar({low}, {high}{', integer=True' * integer})"


def resolve_scalar(value: Any, name: str, data_seed: int) -> Any:
    """The number for a `scalar()`; any other value as it is.

    It leaves torch's generator alone, so the tensors and the scalar don't depend on each other.
    """
    if not (isinstance(value, str) and value.startswith("scalar(")):
        return value
    low, high, integer = read(value, {"scalar": _limits}, "scalar")
    fraction = random.Random(f"{data_seed} {name}").random()
    if integer:
        return math.ceil(low) + int(fraction * (math.floor(high) - math.ceil(low) + 1))
    drawn = low + fraction * (high - low)
    # A value that 16-bit formats hold exactly means the same to the reference and to every kernel.
    significand, exponent = math.frexp(drawn)
    units = significand * 2**_BFLOAT16_BITS
    near = (math.ldexp(whole(units), exponent - _BFLOAT16_BITS) for whole in (math.floor, math.ceil))
    return next((each for each in near if low <= each <= high), drawn)
