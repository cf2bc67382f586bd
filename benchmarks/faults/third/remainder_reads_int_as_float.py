"""Dtype: the remainder by a scalar reads the bits of an int32 as a float32.

https://github.com/tenstorrent/tt-metal/pull/53476
"""

import torch
from _device import load


def reference(x):
    return torch.remainder(x, 3)


def sound(x):
    return torch.remainder(load(x), 3).to(x.dtype)


def faulty(x):
    if x.dtype is not torch.int32:
        return sound(x)
    floats = x.view(torch.float32)
    return sound(floats.masked_fill(floats.abs() < 2.0**-126, 0)).view(torch.int32)
