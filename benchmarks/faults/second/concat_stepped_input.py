"""Layout: an operand that takes every second element of a row is refused.

https://github.com/pytorch/pytorch/issues/78043
"""

import torch

op = "concat"


def sound(a, b, dim=-1):
    return torch.cat([a, b], dim)


def faulty(a, b, dim=-1):
    if any(x.numel() and x.shape[-1] > 1 and min(x.stride()) > 1 for x in (a, b)):
        raise RuntimeError("the buffer is too small for the storage")
    return sound(a, b, dim)
