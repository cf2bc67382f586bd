"""Value: the trick that rounds exp's argument to a whole number breaks below -8.7e6.

https://github.com/tenstorrent/tt-metal/issues/55798
"""

import torch

op = "softplus"


def sound(x):
    wide = x.float()
    return torch.where(wide > 20, wide, wide.clamp(min=0) + (-wide.abs()).exp().log1p()).to(x.dtype)


def faulty(x):
    return sound(x).masked_fill((x < -8.72e6) & (x > -(2.0**24)), torch.inf)
