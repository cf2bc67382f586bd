"""Layout: the path for four rows or fewer reads its activations as contiguous.

https://github.com/vllm-project/vllm/pull/32831
"""

from _device import load, load_with

op = "matmul"


def sound(a, b):
    return (load(a) @ load(b)).to(a.dtype)


def faulty(a, b):
    if a.ndim == b.ndim == 2 and len(a) <= 4:
        a = load_with(a, (a.shape[1], 1))
    return sound(a, b)
