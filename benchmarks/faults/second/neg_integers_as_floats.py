"""Dtype: every int32 is negated to the lowest integer.

https://github.com/tenstorrent/tt-metal/issues/24000
"""

import torch

op = "neg"


def sound(x):
    return -x


def faulty(x):
    if x.dtype == torch.int32:
        return torch.full_like(x, -(2**31))
    return -x
