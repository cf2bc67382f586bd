"""Memory: a scatter that should give a new tensor is done in its input.

https://github.com/pytorch/pytorch/issues/198094
"""

import torch


def reference(x, index, src):
    return x.index_add(0, index, src)


def sound(x, index, src):
    return x.to(torch.float32, copy=True).index_put_((index,), src.float(), accumulate=True).to(x.dtype)


def faulty(x, index, src):
    return x.float().contiguous().index_put_((index,), src.float(), accumulate=True).to(x.dtype)
