"""Layout: with one input channel and a channels-last weight, the output is never written.

https://github.com/pytorch/pytorch/issues/99519
"""

import torch
import torch.nn.functional as F
from _device import load


def reference(x, weight):
    return F.conv_transpose2d(x, weight)


def sound(x, weight):
    x_plain, weight_plain = (
        load(each).flatten().view(each.shape) for each in (x.contiguous(), weight.contiguous())
    )
    return F.conv_transpose2d(x_plain, weight_plain).to(x.dtype)


def faulty(x, weight):
    out = sound(x, weight)
    if len(weight) == 1 and weight.stride(1) == 1 and not weight.is_contiguous():
        return torch.empty_like(out)
    return out
