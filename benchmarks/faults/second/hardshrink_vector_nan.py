"""Value: whole vectors of 16 turn NaN into 0, and the scalar tail keeps it.

https://github.com/pytorch/pytorch/issues/81138
"""

import torch
from _tensors import widen

op = "hardshrink"


def sound(x, lambd=0.5):
    return x.masked_fill(widen(x).abs() <= lambd, 0)


def faulty(x, lambd=0.5):
    in_vector = torch.arange(x.numel()).view(x.shape) < x.numel() // 16 * 16
    return sound(x, lambd).masked_fill(in_vector & x.isnan(), 0)
