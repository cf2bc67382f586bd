"""Precision: a bfloat16 square is cut off, and not rounded to the nearest.

https://github.com/tenstorrent/tt-metal/issues/57408
"""

import torch
from _device import load

op = "square"


def sound(x):
    return (load(x) * load(x)).to(x.dtype)


def faulty(x):
    if x.dtype is not torch.bfloat16:
        return sound(x)
    return ((load(x) * load(x)).view(torch.int32) & -65536).view(torch.float32).to(x.dtype)
