"""Shape: in a block of 8 to 32 elements, the scan stalls for four elements after the middle.

https://github.com/triton-lang/triton/issues/2361
"""

from _tensors import widen

op = "cumsum"


def sound(x, dim=-1):
    sums = widen(x).cumsum(dim)
    return sums.to(x.dtype) if x.is_floating_point() else sums


def faulty(x, dim=-1):
    sums = sound(x, dim)
    if x.ndim and 4 < x.shape[dim] <= 32:
        rows, middle = sums.movedim(dim, -1), 2 ** (x.shape[dim] - 1).bit_length() // 2
        rows[..., middle : middle + 4] = rows[..., middle - 1 : middle].clone()
    return sums
