"""Layout: with heads of 64 or more, a query permuted from [B, S, H, D] is read as contiguous.

https://github.com/pytorch/pytorch/issues/181133
"""

from _tensors import read_flat, widen


def reference(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def sound(q, k, v):
    return reference(widen(q), widen(k), widen(v)).to(q.dtype)


def faulty(q, k, v):
    if q.ndim == 4 and q.shape[-1] >= 64 and q.transpose(1, 2).is_contiguous():
        q = read_flat(q)
    return sound(q, k, v)
