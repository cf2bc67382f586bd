"""State: on a hit in the program cache, an argument of the call is not renewed.

https://github.com/tenstorrent/tt-metal/pull/24667
"""

op = "slice"
programs = {}


def sound(x, start, end):
    return x[..., start:end].clone()


def faulty(x, start, end):
    first = programs.setdefault((x.shape, x.dtype), start)
    return sound(x.roll(start - first, -1), start, end)
