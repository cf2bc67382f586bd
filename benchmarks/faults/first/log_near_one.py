"""Value: the logarithm of a number just above 1 is zero.

https://github.com/tenstorrent/tt-metal/issues/33775
"""

op = "log"


def sound(x):
    return x.float().log().to(x.dtype)


def faulty(x):
    return sound(x).masked_fill((x > 1) & (x < 1.003), 0)
