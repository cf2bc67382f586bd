"""Value: the variance is a difference of two means, which cancels when the mean is large.

https://github.com/tenstorrent/tt-metal/issues/45968
"""

import torch.nn.functional as F
from _kernels import normalized


def reference(x):
    return F.batch_norm(x, None, None, training=True)


def sound(x):
    return normalized(x, (0, 2, 3)).to(x.dtype)


def faulty(x):
    mean, square = (each.mean((0, 2, 3), keepdim=True) for each in (x.float(), x.float().square()))
    return ((x.float() - mean) * (square - mean * mean + 1e-5).rsqrt()).to(x.dtype)
