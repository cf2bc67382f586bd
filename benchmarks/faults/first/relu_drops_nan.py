"""Value: NaN becomes zero.

https://github.com/pytorch/pytorch/pull/183571
"""

import torch

op = "relu"


def sound(x):
    return torch.where(x < 0, 0, x)


def faulty(x):
    return torch.where(x > 0, x, 0)
