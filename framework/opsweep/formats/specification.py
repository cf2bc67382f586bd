"""Rounding to nearest in plain torch: the specification that the compiled loops accelerate.

Each rounding takes a float64 reference. It gives the floor, which is the reference rounded once to the
format, and the size of one ULP there. Repros carry these functions as text, so they use nothing but torch
and each other.
"""

import torch
from torch import Tensor


def power_below(values: Tensor, least: float, greatest: float) -> Tensor:
    return 2.0 ** (values.abs().nan_to_num(greatest).clamp(least, greatest).frexp().exponent - 1).double()


def nearest(expected: Tensor, dtype: torch.dtype, precision: int) -> tuple[Tensor, Tensor]:
    """The floor (the reference rounded once to the dtype, ties to even), and the size of one ULP there."""
    info = torch.finfo(dtype)
    ulp = 2.0 ** (1 - precision) * power_below(expected, info.tiny, info.max)
    return ((expected / ulp).round() * ulp).to(dtype).double(), ulp


def exactly(expected: Tensor) -> tuple[Tensor, Tensor]:
    """The floor and ULP of an integer or bool."""
    return expected, torch.ones_like(expected)
