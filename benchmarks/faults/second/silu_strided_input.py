"""Layout: an input that is not contiguous is read as if it were.

https://github.com/pytorch/pytorch/pull/139006
"""

import torch
from _tensors import read_flat, widen

op = "silu"


def sound(x):
    return torch.nn.functional.silu(widen(x)).to(x.dtype)


def faulty(x):
    return sound(read_flat(x))
