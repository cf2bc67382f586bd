"""Value: splitting a float32 exponent above 8.3e34 overflows, so every base gives infinity.

https://github.com/tenstorrent/tt-metal/issues/55129
"""

import torch
from _device import load

op = "pow_tensor"


def sound(base, exponent):
    return torch.pow(load(base), load(exponent)).to(base.dtype)


def faulty(base, exponent):
    out = sound(base, exponent)
    if out.dtype is not torch.float32:
        return out
    return out.masked_fill((exponent * 4097).isinf() & exponent.isfinite() & (base > 0), torch.inf)
