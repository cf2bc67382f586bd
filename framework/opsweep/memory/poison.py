"""What fills the memory that a kernel must not read. Repros carry these functions as text."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# A poison is 16 bits, repeated. Its last four say where it lies, so that a copy from elsewhere shows.
NAN = 0x7FF0
"""NaN in every float of 16 bits or more."""
HUGE = 0x7B50
"""Finite, and near the largest value. It shows where a NaN is dropped, as by `fmax`, or is expected."""
CLEAN = 0
"""Next to zero, as fresh memory is. A result that changes with it has read some poison."""
GAP, EMPTY = 14, 13


def band_count(poison: int) -> int:
    """The bands of successive buffers end in 1 to this. Two that are alike in one call differ in the next."""
    return 11 if poison == HUGE else 12


def poisoned(shape: Sequence[int], dtype: torch.dtype, poison: int, device: Any = "cpu") -> Tensor:
    size = math.prod(shape)
    units = torch.full([(size * dtype.itemsize + 1) // 2], poison, dtype=torch.int16, device=device)
    return (
        torch.empty(0, dtype=dtype, device=device).set_(units.untyped_storage(), 0, [size], [1]).view(shape)
    )
