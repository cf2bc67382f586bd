"""Layout: the rows of a table that is a slice of a wider one are taken to lie a width apart.

https://github.com/pytorch/pytorch/issues/43723
"""

import torch.nn.functional as F
from _device import load, load_with


def reference(indices, weight):
    return F.embedding_bag(indices, weight, mode="mean")


def sound(indices, weight):
    return (load(weight)[indices].sum(1) / max(indices.shape[1], 1)).to(weight.dtype)


def faulty(indices, weight):
    if weight.stride(1) == 1:
        weight = load_with(weight, (weight.shape[1], 1))
    return sound(indices, weight)
