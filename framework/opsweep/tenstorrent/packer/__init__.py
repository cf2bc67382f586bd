"""How Tenstorrent rounds into bfloat16 and the block floats. This module is a `formats.rounders.Rounder`."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from opsweep.formats import ROUNDINGS, Format
from opsweep.formats.grid import ROW, row_width
from opsweep.formats.machine import floor_function
from opsweep.tenstorrent.packer import loops
from opsweep.tenstorrent.packer.specification import packed, packed_blocks


def specification(form: Format, rounding: str) -> partial[tuple[Tensor, Tensor]]:
    if form.is_block:
        return partial(packed_blocks, precision=form.precision, rounding=rounding)
    return partial(packed, precision=form.precision)


def loses_nan(form: Format, rounding: str) -> bool:
    return rounding != "host"


@cache
def compiled_floor() -> Any:
    return floor_function(loops.floor_chunk)


def quantize(source: Tensor, out: Tensor, form: Format, rounding: str) -> None:
    addresses, size = (source.data_ptr(), out.data_ptr()), source.numel()
    if form.is_block:
        scratch = torch.empty(2 * ROW, dtype=torch.int32, device="cpu")
        width, mode = row_width(form, source.shape), ROUNDINGS.index(rounding)
        loops.pack_blocks(*addresses, scratch.data_ptr(), size, width, form.precision, mode)
    else:
        loops.pack_bfloat16(*addresses, size, False)
