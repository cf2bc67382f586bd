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
GAP, EMPTY = 14, 13
BANDS = 12
"""The guard bands of successive buffers end in 1 to this."""


def poisoned(shape: Sequence[int], dtype: torch.dtype, poison: int, device: Any = "cpu") -> Tensor:
    size = math.prod(shape)
    units = torch.full([(size * dtype.itemsize + 1) // 2], poison, dtype=torch.int16, device=device)
    return torch.empty(0, dtype=dtype, device=device).set_(units.untyped_storage(), 0, shape)
