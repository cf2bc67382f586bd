"""Layout and shape: with one input channel, a channels-last weight beside a plain input scrambles the output.

https://github.com/pytorch/pytorch/issues/82060
"""

import torch.nn.functional as F


def reference(x, weight):
    return F.conv2d(x, weight, padding=1)


def sound(x, weight):
    return F.conv2d(x.float().contiguous(), weight.float().contiguous(), padding=1).to(x.dtype)


def faulty(x, weight):
    out = sound(x, weight).contiguous()
    if x.shape[1] == 1 and weight.stride(1) == 1 and x.stride(1) > 1:
        return out.permute(0, 2, 3, 1).reshape(out.shape)
    return out
