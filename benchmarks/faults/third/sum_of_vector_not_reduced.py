"""Shape: a ragged vector of rank 1 is taken for a row, and summed down its columns.

https://github.com/tenstorrent/tt-metal/issues/14286
"""

from _device import load

op = "sum"


def sound(x, dim=-1, keepdim=True):
    total = load(x).sum(dim, keepdim)
    return total.to(x.dtype) if x.is_floating_point() else total


def faulty(x, dim=-1, keepdim=True):
    if x.ndim == 1 and len(x) % 32:
        return sound(x[None], 0, keepdim)
    return sound(x, dim, keepdim)
