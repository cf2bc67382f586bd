"""Layout: for a dense input with its axes moved, the result goes to a copy, and zeros come back.

https://github.com/pytorch/pytorch/issues/131736
"""

import torch
import torch.nn.functional as F
from _device import load

op = "softplus"


def sound(x, beta=1.0, threshold=20.0):
    return F.softplus(load(x), beta, threshold).to(x.dtype)


def faulty(x, beta=1.0, threshold=20.0):
    is_dense = x.permute(sorted(range(x.ndim), key=x.stride, reverse=True)).is_contiguous()
    return torch.zeros_like(x) if is_dense and not x.is_contiguous() else sound(x, beta, threshold)
