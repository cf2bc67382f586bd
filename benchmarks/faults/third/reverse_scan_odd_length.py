"""Shape: a reverse running sum of odd length along the rows of a matrix is wrong at odd places.

https://github.com/pytorch/pytorch/issues/137943
"""

from _device import load


def reference(x):
    return x.flip(-1).cumsum(-1).flip(-1)


def sound(x):
    sums = reference(load(x))
    return sums.to(x.dtype) if x.is_floating_point() else sums


def faulty(x):
    out = sound(x)
    if x.ndim == 2 and len(x) > 1 and x.shape[1] % 2:
        out[:, 1::2] = out[:, 1::2].roll(1, 1)
    return out
