"""Layout: the condition is read as if it were contiguous.

https://github.com/pytorch/pytorch/issues/150967
"""

import torch
from _tensors import read_flat

op = "where"


def sound(condition, a, b):
    return torch.where(condition != 0, a, b)


def faulty(condition, a, b):
    return sound(read_flat(condition), a, b)
