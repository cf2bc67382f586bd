"""State: after a call with one tensor as both operands, the cached program binds both to the first.

https://github.com/tenstorrent/tt-metal/issues/55605
"""

op = "sub"
bindings = {}


def sound(a, b):
    return a - b


def faulty(a, b):
    second = bindings.setdefault((a.shape, a.dtype, b.shape, b.dtype), 0 if a is b else 1)
    return a - (a, b)[second]
