"""Value: in float32, zero to a negative power is NaN, and not infinite.

https://github.com/tenstorrent/tt-metal/pull/55461
"""

import torch
from _device import load

op = "pow_tensor"


def sound(base, exponent):
    return torch.pow(load(base), load(exponent)).to(base.dtype)


def faulty(base, exponent):
    out = sound(base, exponent)
    return out.masked_fill((base == 0) & (exponent < 0), torch.nan) if out.dtype is torch.float32 else out
