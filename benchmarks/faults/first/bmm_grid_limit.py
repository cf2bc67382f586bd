"""Shape: the launch fails with more than 65,535 matrices.

https://github.com/pytorch/pytorch/pull/178617
"""

import torch
from _kernels import blocked_matmul


def reference(a, b):
    return torch.bmm(a, b)


def sound(a, b):
    return blocked_matmul(a, b).to(a.dtype)


def faulty(a, b):
    if len(a) > 65535:
        raise RuntimeError("invalid argument")
    return sound(a, b)
