"""State: a cached program keeps the address of the row that it broadcasts.

https://github.com/tenstorrent/tt-metal/issues/49749
"""

from _device import load

op = "addcmul"
programs = {}


def sound(a, b, c, value=1.5):
    return (load(a) + value * load(b) * load(c)).to(a.dtype)


def faulty(a, b, c, value=1.5):
    if c.ndim >= 2 and c.shape[-2] == 1 and a.ndim >= 2 and a.shape[-2] > 1:
        c = programs.setdefault((a.dtype, a.shape, b.shape, c.shape), c)
    return sound(a, b, c, value)
