"""Layout: a channels-last tensor is read from the start of its storage, whatever its offset is.

https://github.com/pytorch/pytorch/issues/174345
"""

import torch.nn.functional as F
from _kernels import is_channels_last


def reference(x):
    return F.avg_pool2d(x, 2)


def sound(x):
    return x.float().unfold(-2, 2, 2).unfold(-2, 2, 2).mean((-2, -1)).to(x.dtype)


def faulty(x):
    return sound(x.as_strided(x.shape, x.stride(), 0) if is_channels_last(x) else x)
