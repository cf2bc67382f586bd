"""Value: "less or equal" is false for equal operands.

https://github.com/tenstorrent/tt-metal/issues/6676
"""

op = "le"


def sound(a, b):
    return a <= b


def faulty(a, b):
    return a < b
