"""Shape: the maximum down a single column, [N, 1], misses part of the column.

https://github.com/triton-lang/triton/issues/3013
"""

from _tensors import widen


def reference(x):
    return x.amax(0)


def sound(x):
    return widen(x).amax(0).to(x.dtype)


def faulty(x):
    if x.ndim == 2 and x.shape[1] == 1:
        x = x[: (len(x) + 1) // 2]
    return sound(x)
