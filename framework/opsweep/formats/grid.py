"""A format and a rounding as the compiled loops take them, and the chunks that those work in."""

import math
from functools import cache

import torch

from opsweep.formats.machine import inner
from opsweep.formats.records import ROUNDINGS, Format
from opsweep.formats.rounders import loses_nan, rounder_for

CHUNK = 1024
"""Elements worked on at a time, so that every pass after the first reads the fastest cache.
A block's size must divide it."""
ROW = CHUNK + 32
"""The length of a scratch row. A ragged block of up to 32 may be read and written whole, past the chunk."""

Grid = tuple[float, float, float, float, bool, int, int, int, int]
"""eps, the least binade, the largest value, what overflow gives, whether NaN turns infinite, the address
of the rounder's compiled floor (0 for rounding to nearest), the precision, the rounding's index, and
the row's width."""


@cache
def _grid(form: Format, rounding: str) -> tuple[float, float, float, float, bool, int, int, int]:
    # What overflow gives in a float8 type differs between torch's releases.
    overflow = torch.tensor(math.inf, device="cpu").to(form.torch_dtype).item()
    rounder, mode = rounder_for(form, rounding), ROUNDINGS.index(rounding)
    address = rounder.compiled_floor().address if rounder else 0
    return form.eps, form.tiny, form.max, overflow, loses_nan(form, rounding), address, form.precision, mode


def grid_for(form: Format, rounding: str, shape: tuple[int, ...]) -> Grid:
    return *_grid(form, rounding), row_width(form, shape)


def row_width(form: Format, shape: tuple[int, ...]) -> int:
    """The length of the runs that blocks start afresh in. Rows of whole blocks count as one block each."""
    width = shape[-1] if shape else 1
    return width if width % form.block else form.block


@inner
def chunk_length(start: int, size: int, width: int) -> int:
    """How many elements to take from `start` on, without cutting a block in two."""
    if width <= CHUNK:
        return min(CHUNK // width * width, size - start)
    return min(CHUNK, width - start % width)
