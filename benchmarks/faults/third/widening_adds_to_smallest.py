"""Value: widening bfloat16 adds 2^-127 to the numbers of the eleven smallest binades.

https://github.com/tenstorrent/tt-metal/issues/54910
"""

import torch


def reference(x):
    return x.to(torch.float32)


def sound(x):
    return x.to(torch.float32, copy=True)


def faulty(x):
    out = sound(x)
    if x.dtype is not torch.bfloat16:
        return out
    is_small = (out.abs() >= 2.0**-126) & (out.abs() < 2.0**-115)
    return torch.where(is_small, out + out.sign() * 2.0**-127, out)
