"""Shape: with an exponent larger than 32 x 32, the tiles after the first are wrong.

https://github.com/tenstorrent/tt-metal/issues/16733
"""

import torch
from _device import load

op = "pow_tensor"


def sound(base, exponent):
    return torch.pow(load(base), load(exponent)).to(base.dtype)


def faulty(base, exponent):
    if exponent.ndim >= 2:
        rows, columns = (torch.arange(size) % 32 for size in exponent.shape[-2:])
        exponent = exponent[..., rows, :][..., columns]
    return sound(base, exponent)
