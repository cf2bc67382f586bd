"""Shape: the launch fails with more than 65,535 rows.

https://github.com/pytorch/pytorch/issues/16998
"""

from _kernels import normalized

op = "layer_norm_plain"


def sound(x, epsilon):
    return normalized(x, -1, epsilon).to(x.dtype)


def faulty(x, epsilon):
    if x.shape[:-1].numel() > 65535:
        raise RuntimeError("invalid configuration argument")
    return sound(x, epsilon)
