"""Precision: a bfloat16 product is rounded toward zero.

https://github.com/triton-lang/triton/issues/11217
"""

import torch
from _tensors import widen

op = "mul"


def sound(a, b):
    return (widen(a) * widen(b)).to(torch.result_type(a, b))


def faulty(a, b):
    if torch.result_type(a, b) != torch.bfloat16:
        return sound(a, b)
    return ((a.float() * b.float()).view(torch.int32) & -65536).view(torch.float32).bfloat16()
