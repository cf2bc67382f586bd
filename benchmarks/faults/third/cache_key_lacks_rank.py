"""State: shapes are padded to rank 4 in the key, so [1, H, W] reuses the axis that [H, W] resolved.

https://github.com/tenstorrent/tt-metal/pull/40279
"""

from _device import load

op = "cumsum"
axes = {}


def sound(x, dim=-1):
    sums = load(x).cumsum(dim)
    return sums.to(x.dtype) if x.is_floating_point() else sums


def faulty(x, dim=-1):
    if not x.ndim:
        return sound(x, dim)
    key = (x.dtype, (1,) * (4 - x.ndim) + tuple(x.shape), dim)
    return sound(x, min(axes.setdefault(key, dim % x.ndim), x.ndim - 1))
