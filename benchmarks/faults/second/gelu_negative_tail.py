"""Value: GELU is wrong between -5.5 and -2.5, here by being zero.

https://github.com/tenstorrent/tt-metal/issues/20562
"""

import torch
from _tensors import widen

op = "gelu"


def sound(x):
    wide = widen(x)
    return (0.5 * wide * torch.erfc(-wide * 0.5**0.5)).to(x.dtype)


def faulty(x):
    return sound(x).masked_fill((x > -5.5) & (x < -2.5), 0)
