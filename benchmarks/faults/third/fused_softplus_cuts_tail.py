"""Value: a softplus fused to a float32 sum takes the bfloat16 path, which gives 0 below -5.

https://github.com/tenstorrent/tt-metal/issues/56021
"""

import torch
import torch.nn.functional as F
from _device import load


def reference(a, b):
    return F.softplus(a + b)


def sound(a, b):
    return F.softplus(load(a) + load(b)).to(a.dtype)


def faulty(a, b):
    out = sound(a, b)
    return out.masked_fill(a + b < -5, 0) if a.dtype is torch.float32 else out
