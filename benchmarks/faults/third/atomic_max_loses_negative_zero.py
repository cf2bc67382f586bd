"""Value: a row whose maximum is a negative zero leaves the output at its lowest number.

https://github.com/triton-lang/triton/issues/6376
"""

import torch
from _device import load

op = "max"


def sound(x, dim=-1, keepdim=True):
    return load(x).amax(() if dim is None else dim, keepdim).to(x.dtype)


def faulty(x, dim=-1, keepdim=True):
    out = sound(x, dim, keepdim)
    if x.dtype is not torch.float32:
        return out
    return out.masked_fill((out == 0) & out.signbit(), torch.finfo(x.dtype).min)
