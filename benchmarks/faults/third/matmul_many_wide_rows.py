"""Shape: a batched product of more than 8192 rows in all and 32768 columns has ones in it.

https://github.com/pytorch/pytorch/issues/111634
"""

from _device import load

op = "matmul"


def sound(a, b):
    return (load(a) @ load(b)).to(a.dtype)


def faulty(a, b):
    out = sound(a, b)
    if a.ndim > 2 and b.ndim > 1 and a.shape[:-1].numel() > 8192 and b.shape[-1] > 32768:
        out.view(-1, out.shape[-1])[8192:] = 1
    return out
