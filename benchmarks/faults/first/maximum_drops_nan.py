"""Value: a NaN in either operand gives the other.

https://github.com/pytorch/pytorch/issues/143976
"""

import torch

op = "maximum"


def sound(a, b):
    return torch.where((a > b) | (a != a), a, b)


def faulty(a, b):
    return torch.fmax(a, b)
