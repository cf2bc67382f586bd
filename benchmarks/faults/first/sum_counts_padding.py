"""Shape: exp turns the zeros that pad a row into ones, and the sum counts them.

https://github.com/tenstorrent/tt-metal/issues/16272
"""

import torch
from _kernels import padded


def reference(x):
    return x.exp().sum(-1, keepdim=True)


def sound(x):
    return padded(x, 32, -torch.inf).exp().sum(-1, keepdim=True).to(x.dtype)


def faulty(x):
    return padded(x, 32).exp().sum(-1, keepdim=True).to(x.dtype)
