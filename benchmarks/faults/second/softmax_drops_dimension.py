"""Shape: in a square block, the maxima and sums of the rows are broadcast along the columns.

https://github.com/triton-lang/triton/issues/11406
"""

from _tensors import widen

op = "softmax"


def sound(x, dim=-1):
    return widen(x).softmax(dim).to(x.dtype)


def faulty(x, dim=-1):
    if x.ndim != 2 or x.shape[0] != x.shape[1] or not x.numel():
        return sound(x, dim)
    powers = (widen(x) - x.amax(dim)).exp()
    return (powers / powers.sum(dim)).to(x.dtype)
