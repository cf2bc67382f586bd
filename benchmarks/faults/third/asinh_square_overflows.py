"""Value: asinh of a finite number whose square overflows float32 is infinite.

https://github.com/pytorch/pytorch/issues/183767
"""

import torch
from _device import load

op = "asinh"


def sound(x):
    return load(x).asinh().to(x.dtype)


def faulty(x):
    return torch.where((load(x) * load(x)).isinf(), x * torch.inf, sound(x))
