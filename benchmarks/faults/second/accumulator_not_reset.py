"""State: the accumulator is cleared while tuning and never after, so later calls add to the old sums.

https://github.com/triton-lang/triton/issues/7181
"""

import torch
from _tensors import widen

accumulators = {}


def reference(x):
    return x + 1


def sound(x):
    return (widen(x) + 1).to(x.dtype)


def faulty(x):
    total = accumulators.setdefault((x.shape, x.dtype), torch.zeros(x.shape, dtype=widen(x).dtype))
    return total.add_(widen(x) + 1).to(x.dtype, copy=True)
