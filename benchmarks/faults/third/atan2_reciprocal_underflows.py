"""Value: the reciprocal of an operand above 2^126 is flushed, so the angle falls on an axis.

https://github.com/tenstorrent/tt-metal/issues/55124
"""

import torch
from _device import load

op = "atan2"


def sound(y, x):
    return torch.atan2(load(y), load(x)).to(y.dtype)


def faulty(y, x):
    larger = torch.maximum(load(y).abs(), load(x).abs())
    is_flushed, is_steep = (larger > 2.0**126) & larger.isfinite(), y.abs() > x.abs()
    return sound(torch.where(is_flushed & ~is_steep, y * 0, y), torch.where(is_flushed & is_steep, x * 0, x))
