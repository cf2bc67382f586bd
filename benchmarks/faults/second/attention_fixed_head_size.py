"""Shape: the head size is fixed at 64, so the scores of a wider head use its first 64 columns.

https://github.com/triton-lang/triton/issues/621
"""

from _tensors import widen


def reference(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def sound(q, k, v):
    return reference(widen(q), widen(k), widen(v)).to(q.dtype)


def faulty(q, k, v):
    scores = widen(q)[..., :64] @ widen(k)[..., :64].mT * q.shape[-1] ** -0.5
    return (scores.softmax(-1) @ widen(v)).to(q.dtype)
