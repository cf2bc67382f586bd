"""State: shapes that fill the same tiles share a program, with the first one's width.

https://github.com/tenstorrent/tt-metal/pull/40647
"""

from _kernels import padded

op = "mean"
programs = {}


def sound(x):
    return (padded(x, 32).sum(-1, keepdim=True) / x.shape[-1]).to(x.dtype)


def faulty(x):
    tiles = padded(x, 32)
    width = programs.setdefault((tiles.shape, x.dtype), x.shape[-1])
    return (tiles.sum(-1, keepdim=True) / width).to(x.dtype)
