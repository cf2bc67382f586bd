"""Layout: a dense tensor is read in the order of its memory, even if it is transposed.

https://github.com/pytorch/pytorch/issues/130243
"""

from _kernels import memory


def reference(x, y):
    return x.sin() + y


def sound(x, y):
    return (x.float().sin() + y.float()).to(x.dtype)


def faulty(x, y):
    is_transposed = x.ndim > 1 and x.mT.is_contiguous()
    return sound(memory(x).view(x.shape) if is_transposed else x, y)
