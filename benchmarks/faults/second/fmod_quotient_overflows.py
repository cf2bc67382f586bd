"""Value: the remainder is NaN where the quotient overflows float32.

https://github.com/pytorch/pytorch/issues/193753
"""

import torch
from _tensors import widen

op = "fmod"


def sound(a, b):
    if not a.is_floating_point():
        return a.fmod(b)
    # The remainder is exact in any format, and torch's own float32 kernel has this fault.
    return a.double().fmod(b.double()).to(torch.result_type(a, b))


def faulty(a, b):
    if not a.is_floating_point():
        return sound(a, b)
    return sound(a, b).masked_fill((widen(a) / widen(b)).isinf(), torch.nan)
