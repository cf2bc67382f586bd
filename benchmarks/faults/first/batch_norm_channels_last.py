"""Layout: in float16, the weight of a channels-last tensor follows the wrong dimension.

https://github.com/pytorch/pytorch/issues/62594
"""

import torch
import torch.nn.functional as F
from _kernels import is_channels_last, normalized


def reference(x, weight, bias):
    return F.batch_norm(x, None, None, weight, bias, training=True)


def sound(x, weight, bias):
    return (normalized(x, (0, 2, 3)) * weight.float()[:, None, None] + bias.float()[:, None, None]).to(
        x.dtype
    )


def faulty(x, weight, bias):
    is_hit = is_channels_last(x) and x.dtype is torch.float16
    return sound(x, weight.roll(1) if is_hit else weight, bias)
