"""Memory: the last block of results is stored as a whole vector, past the end of the output.

https://github.com/pytorch/pytorch/issues/196681
"""

import ctypes

import torch
from _kernels import padded


def reference(x):
    return x.sum(-1)


def stored(x, lanes):
    sums = padded(x.float().sum(-1).reshape(-1), lanes).to(x.dtype)
    out = torch.empty(x.shape[:-1], dtype=x.dtype)
    ctypes.memmove(out.data_ptr(), sums.data_ptr(), sums.nbytes)
    return out


def sound(x):
    return stored(x, 1)


def faulty(x):
    return stored(x, 4)
