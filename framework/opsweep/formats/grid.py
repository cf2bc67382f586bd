"""A format and a rounding, as the compiled loops take them."""

import math
from functools import cache

import torch

from opsweep.formats.packing import row_width
from opsweep.formats.records import BLOCK, ROUNDINGS, Format

Grid = tuple[float, float, float, float, float, int, int, int]


@cache
def _grid(form: Format, rounding: str) -> tuple[float, float, float, float, float, int, int]:
    # What overflow gives in a float8 type differs between torch's releases.
    overflow = torch.tensor(math.inf, device="cpu").to(form.torch_dtype).item()
    mode = ROUNDINGS.index(rounding) if form.packed else 0
    precision = form.precision if form.is_block else 0
    # In a block, infinity's exponent is one like any other.
    greatest = 2.0 ** (form.max_exponent + form.is_block)
    return form.eps, form.tiny, greatest, form.max, overflow, mode, precision


def grid_for(form: Format, rounding: str, shape: tuple[int, ...]) -> Grid:
    return *_grid(form, rounding), row_width(shape) if form.is_block else BLOCK
