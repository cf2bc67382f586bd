"""State: the cache key omits the height, so a taller tensor after a shorter one reads its first rows again.

https://github.com/tenstorrent/tt-metal/issues/54138
"""

import torch

op = "add"
heights = {}


def sound(a, b):
    return a + b


def faulty(a, b):
    if a.ndim < 2 or a.shape != b.shape or not a.numel():
        return a + b
    height = heights.setdefault((a.dtype, a.shape[:-2], a.shape[-1]), a.shape[-2])
    rows = torch.arange(a.shape[-2]) % height
    return a[..., rows, :] + b[..., rows, :]
