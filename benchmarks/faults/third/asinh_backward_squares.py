"""Value: the square of an input above 2^64 overflows, so its gradient is 0.

https://github.com/tenstorrent/tt-metal/pull/55728
"""

import torch
from _device import load

op = "asinh_bw"


def sound(grad, x):
    return (load(grad) / torch.hypot(load(x), torch.ones(()))).to(x.dtype)


def faulty(grad, x):
    return (load(grad) * torch.rsqrt(load(x) * load(x) + 1)).to(x.dtype)
