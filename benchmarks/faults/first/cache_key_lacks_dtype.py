"""State: the dtype of the output is not in the key of the program cache.

https://github.com/tenstorrent/tt-metal/issues/19756
"""

op = "abs"
programs = {}


def sound(x):
    return x.abs()


def faulty(x):
    return sound(x).to(programs.setdefault(x.shape, x.dtype))
