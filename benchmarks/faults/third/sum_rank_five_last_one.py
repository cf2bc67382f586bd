"""Shape: a sum over dimension -2 of rank 5, with a last size of 1, asks for too large a buffer.

https://github.com/pytorch/pytorch/issues/136132
"""

from _device import load


def reference(x):
    return x.sum(-2)


def sound(x):
    sums = load(x).sum(-2)
    return sums.to(x.dtype) if x.is_floating_point() else sums


def faulty(x):
    if x.ndim == 5 and x.shape[-1] == 1 and x.shape[-2] > 1:
        raise RuntimeError(f"the output's buffer is smaller than {x.nbytes} bytes")
    return sound(x)
