"""Value: a distance with p = 100 is infinite once a difference is above 2.4.

https://github.com/pytorch/pytorch/issues/184036
"""

import torch
from _device import load


def reference(a, b):
    gaps = (a - b).abs()
    largest = gaps.amax(-1, keepdim=True)
    scale = torch.where((largest > 0) & largest.isfinite(), largest, 1)
    return ((gaps / scale) ** 100).sum(-1) ** 0.01 * scale[..., 0]


def sound(a, b):
    return reference(load(a), load(b)).to(a.dtype)


def faulty(a, b):
    is_overflow = ((load(a) - load(b)).abs() ** 100).sum(-1).isinf()
    return sound(a, b).masked_fill(is_overflow, torch.inf)
