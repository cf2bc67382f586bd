"""Memory: with an inner dimension of 0, the output is never written.

https://github.com/pytorch/pytorch/issues/31421
"""

import torch
from _tensors import widen

op = "matmul"


def sound(a, b):
    return (widen(a) @ widen(b)).to(a.dtype)


def faulty(a, b):
    product = sound(a, b)
    return product if a.shape[-1] else torch.empty_like(product)
