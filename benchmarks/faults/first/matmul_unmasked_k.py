"""Shape: the lanes of a last, partial block along K hold whatever they held before.

https://github.com/triton-lang/triton/issues/630
"""

from _kernels import blocked_matmul


def reference(a, b):
    return a @ b


def sound(a, b):
    (_, _), (_, _) = a.shape, b.shape
    return blocked_matmul(a, b).to(a.dtype)


def faulty(a, b):
    (_, k), (_, _) = a.shape, b.shape
    stale = slice(k - 32, k // 32 * 32) if k > 32 and k % 32 else slice(0)
    return (blocked_matmul(a, b) + a[:, stale].float() @ b[stale].float()).to(a.dtype)
