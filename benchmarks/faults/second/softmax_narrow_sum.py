"""Precision: a bfloat16 row is summed tile by tile in bfloat16, so long rows do not add up to 1.

https://github.com/tenstorrent/tt-metal/issues/52045
"""

import torch
from _tensors import widen

op = "softmax"


def sound(x, dim=-1):
    return widen(x).softmax(dim).to(x.dtype)


def faulty(x, dim=-1):
    if x.dtype != torch.bfloat16 or not x.numel() or not x.ndim:
        return sound(x, dim)
    powers = (x.float() - x.amax(dim, keepdim=True)).exp()
    total = 0
    for tile in powers.split(32, dim):
        total = (total + tile.sum(dim, keepdim=True)).bfloat16().float()
    return (powers / total).to(x.dtype)
