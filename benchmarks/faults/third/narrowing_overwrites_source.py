"""Memory: a copy from float32 to float16 converts in the source's memory, and its result is right.

https://github.com/pytorch/pytorch/issues/189563
"""

import ctypes

import torch


def reference(x):
    return x.to(torch.float16)


def sound(x):
    return x.to(torch.float16, copy=True)


def faulty(x):
    out = sound(x)
    if x.dtype is torch.float32 and x.is_contiguous():
        ctypes.memmove(x.data_ptr(), out.data_ptr(), out.nbytes)
    return out
