"""State: the first call at each size tunes the kernel, and every trial adds to the same output.

https://github.com/triton-lang/triton/issues/4217
"""

from _tensors import widen

tuned = set()


def reference(x):
    return x.sum()


def sound(x):
    total = widen(x).sum()
    return total.to(x.dtype) if x.is_floating_point() else total


def faulty(x):
    launches = 1 if x.numel() in tuned else 5
    tuned.add(x.numel())
    return sound(x) * launches
