"""Round tensors into a format."""

from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsweep.errors import InputError
from opsweep.formats.records import FORMATS, ROUNDINGS, check_rounding, get_format
from opsweep.formats.rounders import rounder_for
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
    rounder = rounder_for(form, rounding)
    if rounder is None:
        stored = values.to(form.torch_dtype, copy=True)
        return stored.float() if form.is_float and form.bits < 32 else stored
    source = dense(values, torch.float32)
    size = source.numel()
    # Unlike torch, NumPy asks for huge pages. Without them, page faults take most of a large tensor's time.
    out = torch.from_numpy(np.empty(source.shape, np.float32)) if size >= _HUGE else torch.empty_like(source)
    if size:
        rounder.quantize(source, out, form, rounding)
    return out


def convert(tensor: Any, dtype: object, rounding: str = "host") -> Tensor:
    """As `quantize`, but in the torch dtype that holds the format. May return the tensor itself."""
    form = get_format(dtype)
    plain = rounding == "host" and not form.is_block
    return (as_tensor(tensor) if plain else quantize(tensor, form, rounding)).to(form.torch_dtype)


def warm_up() -> None:
    """Load or compile the loops of every rounder, so that no later call waits for them."""
    for form, rounding in product(FORMATS.values(), ROUNDINGS):
        if rounder := rounder_for(form, rounding):
            rounder.compiled_floor()
            quantize(1.0, form, rounding)
