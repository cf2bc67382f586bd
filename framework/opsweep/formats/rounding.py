"""Round tensors into a format."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsweep.errors import InputError
from opsweep.formats.packing import ROW, pack_bfloat16, pack_blocks, row_width
from opsweep.formats.records import ROUNDINGS, check_rounding, get_format
from opsweep.formats.tensors import as_tensor, dense

_HUGE = 2**22


def quantize(tensor: Any, dtype: object, rounding: str = "host") -> Tensor:
    """The values that `dtype` would hold, as float32. float64, integers and bool keep their own type.

    `rounding` is `host` (as `ttnn.from_torch` and torch round), `device` (as Tenstorrent's packer
    rounds an op's result) or `device_precise` (with `bfp8_pack_precise`). It matters only for
    bfloat16 and the block formats.
    """
    form, values = get_format(dtype), as_tensor(tensor)
    check_rounding(rounding)
    if values.is_complex():
        raise InputError(f"{form} can't hold complex values")
    if not (form.is_block or (form.packed and rounding != "host")):
        stored = values.to(form.torch_dtype, copy=True)
        return stored.float() if form.is_float and form.bits < 32 else stored
    source = dense(values, torch.float32)
    size = source.numel()
    # Unlike torch, NumPy asks for huge pages. Without them, page faults take most of a large tensor's time.
    out = torch.from_numpy(np.empty(source.shape, np.float32)) if size >= _HUGE else torch.empty_like(source)
    if not form.is_block:
        pack_bfloat16(source.data_ptr(), out.data_ptr(), size, False)
    elif size:
        scratch = torch.empty(2 * ROW, dtype=torch.int32, device="cpu")
        width, mode = row_width(source.shape), ROUNDINGS.index(rounding)
        pack_blocks(source.data_ptr(), out.data_ptr(), scratch.data_ptr(), size, width, form.precision, mode)
    return out


def convert(tensor: Any, dtype: object, rounding: str = "host") -> Tensor:
    """As `quantize`, but in the torch dtype that holds the format. May return the tensor itself."""
    form = get_format(dtype)
    plain = rounding == "host" and not form.is_block
    return (as_tensor(tensor) if plain else quantize(tensor, form, rounding)).to(form.torch_dtype)
