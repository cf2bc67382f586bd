"""Layout: the rows of a slice with three dimensions are taken to follow one another.

https://github.com/vllm-project/vllm/pull/28103
"""

from _kernels import memory, rms

op = "rms_norm"


def sound(x, weight, epsilon):
    return (rms(x, epsilon) * weight.float()).to(x.dtype)


def faulty(x, weight, epsilon):
    return sound(memory(x).view(x.shape) if x.ndim == 3 and x.stride(-1) == 1 else x, weight, epsilon)
