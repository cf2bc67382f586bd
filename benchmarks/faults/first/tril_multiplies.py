"""Value: in float32 it multiplies by a mask, so a masked infinity becomes NaN.

https://github.com/tenstorrent/tt-metal/issues/52038
"""

import torch

op = "tril"
backend = "tensix"


def kept(x, diagonal):
    return torch.arange(x.shape[-1]) - torch.arange(x.shape[-2])[:, None] <= diagonal


def sound(x, diagonal):
    wide = x if x.is_floating_point() else x.long()
    return torch.where(kept(x, diagonal), wide, 0).to(x.dtype)


def faulty(x, diagonal):
    return x * kept(x, diagonal) if x.dtype is torch.float32 else sound(x, diagonal)
