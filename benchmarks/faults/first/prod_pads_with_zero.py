"""Shape: a ragged row is padded with zeros, and not with ones.

https://github.com/tenstorrent/tt-mlir/pull/7604
"""

from _kernels import padded

op = "prod"


def sound(x):
    return padded(x, 32, 1.0).prod(-1, keepdim=True).to(x.dtype)


def faulty(x):
    return padded(x, 32).prod(-1, keepdim=True).to(x.dtype)
