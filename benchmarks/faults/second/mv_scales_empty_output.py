"""Memory: for a transposed matrix, the new output is multiplied by 0 in place of being cleared.

https://github.com/pytorch/pytorch/issues/31663
"""

import torch
from _tensors import widen


def reference(matrix, vector):
    return torch.mv(matrix, vector)


def sound(matrix, vector):
    return torch.mv(widen(matrix), widen(vector)).to(matrix.dtype)


def faulty(matrix, vector):
    product = sound(matrix, vector)
    if matrix.is_contiguous() or not matrix.mT.is_contiguous():
        return product
    return torch.empty_like(product).mul_(0).add_(product)
