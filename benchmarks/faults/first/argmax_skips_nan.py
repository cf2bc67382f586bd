"""Value: it gives the largest number's index where a row holds a NaN.

https://github.com/pytorch/pytorch/issues/130295
"""

import torch

op = "argmax"


def sound(x, dim, keepdim):
    wide = x.float() if x.is_floating_point() else x
    is_top = (wide == wide.amax(dim, keepdim=True)) | (wide != wide)
    return is_top.byte().argmax(dim, keepdim)


def faulty(x, dim, keepdim):
    return sound(x.masked_fill(x != x, -torch.inf) if x.is_floating_point() else x, dim, keepdim)
