"""Dtype: a float32 weight beside 16-bit activations is read as if it had their dtype.

https://github.com/vllm-project/vllm/issues/48324
"""

import torch
from _tensors import widen

op = "rms_norm"


def sound(x, weight, epsilon=1e-5):
    wide = widen(x)
    return (wide * (wide.square().mean(-1, keepdim=True) + epsilon).rsqrt() * widen(weight)).to(x.dtype)


def faulty(x, weight, epsilon=1e-5):
    if weight.dtype == torch.float32 and x.element_size() == 2:
        weight = weight.contiguous().view(x.dtype)[..., : weight.shape[-1]]
    return sound(x, weight, epsilon)
