"""Tenstorrent's rounding rules in plain torch, in the form of `opsweep.formats.specification`."""

import torch
from torch import Tensor

from opsweep.formats.specification import power_below


def packed(expected: Tensor, precision: int) -> tuple[Tensor, Tensor]:
    """The floor and ULP for Tenstorrent's packer: ties away from zero, no subnormals, no NaN."""
    ulp = 2.0 ** (1 - precision) * power_below(expected, 2.0**-126, 2.0**127)
    size = ((expected.abs() / ulp + 0.5).floor() * ulp).nan_to_num(torch.inf, torch.inf)
    return (size * (size >= 2.0**-126)).copysign(expected).float().double(), ulp


def packed_blocks(expected: Tensor, precision: int, rounding: str) -> tuple[Tensor, Tensor]:
    """The floor and ULP for a block format, in which each 16 values of a row share an exponent."""
    values = torch.atleast_1d(expected).float().double()
    if rounding != "host":
        values = packed(values, 8)[0]
    if rounding == "device":
        values = packed(values, 7)[0]
    # Infinity and NaN take part with the exponent after the largest.
    sizes = values.abs().nan_to_num(2.0**128, 2.0**128)
    sizes, width = sizes * (sizes >= 2.0**-126), values.shape[-1]
    blocks = torch.nn.functional.pad(sizes, (0, -width % 16)).unflatten(-1, ((width + 15) // 16, 16))
    top = power_below(blocks.amax(-1), 2.0**-126, 2.0**128).repeat_interleave(16, -1)[..., :width]
    if rounding == "host":
        aligned = (sizes / top * 2**23).floor()
        steps = (aligned / 2 ** (24 - precision)).round().clamp(max=2**precision - 1)
    else:
        steps = (sizes / top * 64 + 0.5).floor().clamp(max=127) // 2 ** (7 - precision)
    size = steps * top * 2.0 ** (1 - precision)
    floor = (size * (size >= 2.0**-126)).copysign(values).float().double().where(~values.isnan(), values)
    # An infinity wipes out its neighbours, which excuses no other value in their place.
    top = torch.where((top > 2.0**127) & (floor == 0), power_below(expected, 2.0**-126, 2.0**127), top)
    return floor.reshape(expected.shape), top.reshape(expected.shape) * 2.0 ** (1 - precision)
