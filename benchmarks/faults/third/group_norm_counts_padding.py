"""Shape: where H * W is no multiple of 32, the statistics of the 32 groups count the padding.

https://github.com/tenstorrent/tt-metal/issues/50682
"""

import torch
import torch.nn.functional as F
from _device import load


def reference(x):
    return F.group_norm(x, 32)


def normalized(x, tile):
    if not x.numel():
        return x.clone()
    pixels = load(x).reshape(len(x), 32, x.shape[1] // 32, -1)
    counted = F.pad(pixels, (0, -pixels.shape[-1] % tile))
    variance, mean = torch.var_mean(counted, (2, 3), correction=0, keepdim=True)
    return ((pixels - mean) * torch.rsqrt(variance + 1e-5)).reshape(x.shape).to(x.dtype)


def sound(x):
    return normalized(x, 1)


def faulty(x):
    return normalized(x, 32)
