"""Value: a product with the reciprocal lands just under a whole quotient, which then truncates to one less.

https://github.com/pytorch/pytorch/pull/184680
"""

import torch
from _tensors import widen


def reference(a, b):
    return torch.div(a, b, rounding_mode="trunc")


def sound(a, b):
    return reference(widen(a), widen(b)).to(torch.result_type(a, b))


def faulty(a, b):
    if not a.is_floating_point():
        return sound(a, b)
    return (widen(a) * widen(b).reciprocal()).trunc().to(torch.result_type(a, b))
