"""Value: the parts of a split product are added in the output's dtype.

https://github.com/triton-lang/triton/issues/2630
"""

from _kernels import blocked_matmul

op = "matmul"


def sound(a, b):
    return blocked_matmul(a, b).to(a.dtype)


def faulty(a, b):
    return sum(sound(*parts) for parts in zip(a.split(256, -1), b.split(256, -2), strict=True))
