"""Value: the comparison reads the sign bit, so a negative zero is below zero.

https://github.com/tenstorrent/tt-metal/issues/53908
"""

op = "ltz"


def sound(x):
    return x < 0


def faulty(x):
    return x.signbit() & ~x.isnan()
