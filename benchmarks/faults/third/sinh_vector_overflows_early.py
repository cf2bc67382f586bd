"""Value: in whole vectors of 16, sinh is infinite from where exp is, 88.73, and not from 89.42.

https://github.com/pytorch/pytorch/issues/48641
"""

import torch
from _device import load

op = "sinh"


def sound(x):
    return x.double().sinh().to(x.dtype)


def faulty(x):
    in_vector = (torch.arange(x.numel()) < x.numel() // 16 * 16).view(x.shape)
    return torch.where(in_vector & load(x).abs().exp().isinf(), x * torch.inf, sound(x))
