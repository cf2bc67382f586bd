"""Value: the result is zero from about -11 down.

https://github.com/tenstorrent/tt-metal/issues/26211
"""

import torch

op = "sigmoid"


def sound(x):
    e = (-x.float().abs()).exp()
    return (torch.where(x < 0, e, 1) / (1 + e)).to(x.dtype)


def faulty(x):
    return sound(x).masked_fill(x < -11, 0)
