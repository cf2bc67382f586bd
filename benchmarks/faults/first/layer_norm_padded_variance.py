"""Shape: the lanes past a row's end add the mean's square to the variance.

https://github.com/triton-lang/triton/issues/9838
"""

import torch.nn.functional as F
from _kernels import normalized, padded


def reference(x, weight, bias, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def sound(x, weight, bias, eps=1e-5):
    return (normalized(x, -1, eps) * weight.float() + bias.float()).to(x.dtype)


def faulty(x, weight, bias, eps=1e-5):
    width = x.shape[-1]
    centred = padded(x, 1 << (width - 1).bit_length()) - x.float().mean(-1, keepdim=True)
    scale = (centred.square().sum(-1, keepdim=True) / width + eps).rsqrt()
    return (centred[..., :width] * scale * weight.float() + bias.float()).to(x.dtype)
