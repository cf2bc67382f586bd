"""Value: bfloat16 is compared by its bits, so a later +0 beats an earlier -0.

https://github.com/tenstorrent/tt-metal/issues/55346
"""

import torch
from _device import load

op = "argmax"


def sound(x, dim=-1, keepdim=True):
    return load(x).argmax(dim, keepdim)


def faulty(x, dim=-1, keepdim=True):
    if x.dtype is torch.bfloat16:
        x = x.double().masked_fill((x == 0) & x.signbit(), -1e-300)
    return sound(x, dim, keepdim)
