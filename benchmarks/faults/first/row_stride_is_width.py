"""Layout: the width stands in for the stride of a padded row.

https://github.com/pytorch/pytorch/issues/147828
"""

from _kernels import memory

op = "mul"


def sound(a, b):
    return (a.float() * b.float()).to(a.dtype) if a.is_floating_point() else a * b


def faulty(a, b):
    is_padded = b.ndim == 2 and b.stride(1) == 1 and b.stride(0) > b.shape[1]
    return sound(a, memory(b).view(b.shape) if is_padded else b)
