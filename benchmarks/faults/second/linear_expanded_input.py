"""Layout: a batch with a stride of 0 is refused, as its buffer is smaller than its shape.

https://github.com/pytorch/pytorch/issues/167154
"""

from _tensors import widen

op = "linear"


def sound(x, weight, bias):
    return (widen(x) @ widen(weight) + widen(bias)).to(x.dtype)


def faulty(x, weight, bias):
    if x.ndim > 2 and len(x) > 1 and x.stride(0) == 0:
        raise RuntimeError("the buffer is too small")
    return sound(x, weight, bias)
