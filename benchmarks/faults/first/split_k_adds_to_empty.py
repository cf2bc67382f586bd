"""Memory: the parts of a split product are added to a buffer that nobody cleared.

https://github.com/triton-lang/triton/issues/2183
"""

import torch
from _kernels import blocked_matmul

op = "matmul"


def summed(a, b, allocate):
    if a.shape[-1] <= 512:
        return blocked_matmul(a, b).to(a.dtype)
    product = blocked_matmul(a, b)
    return allocate(product.shape).add_(product).to(a.dtype)


def sound(a, b):
    return summed(a, b, torch.zeros)


def faulty(a, b):
    return summed(a, b, torch.empty)
