"""Precision: in bfloat16, log2 of the base is up to 0.003 off, and the exponent multiplies that.

https://github.com/tenstorrent/tt-metal/issues/52675
"""

import torch
from _device import load

op = "pow_tensor"


def sound(base, exponent):
    return torch.pow(load(base), load(exponent)).to(base.dtype)


def faulty(base, exponent):
    if base.dtype is not torch.bfloat16:
        return sound(base, exponent)
    exact = torch.pow(load(base), load(exponent))
    # The error of a cubic over the mantissa: largest at both ends, and swinging between them.
    error = -0.0028 * torch.cos(4 * torch.acos(4 * torch.frexp(load(base)).mantissa.abs() - 3))
    rough = exact * torch.exp2(error * load(exponent))
    return torch.where(rough.isfinite(), rough, exact).to(base.dtype)
