"""Value: in bfloat16, inputs above 172 give huge negative results.

https://github.com/tenstorrent/tt-metal/issues/55457
"""

import torch

op = "log_sigmoid"


def sound(x):
    wide = x.float()
    return (wide.clamp(max=0) - (-wide.abs()).exp().log1p()).to(x.dtype)


def faulty(x):
    return sound(x).masked_fill(x > 172, -5.7e34) if x.dtype is torch.bfloat16 else sound(x)
