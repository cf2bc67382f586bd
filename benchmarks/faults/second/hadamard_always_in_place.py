"""Memory: a transform that should return a new tensor writes its input and returns that.

https://github.com/vllm-project/vllm/pull/43462
"""

import torch
from _tensors import widen


def reference(x):
    left, right = x.unflatten(-1, (2, -1)).unbind(-2)
    return torch.cat([left + right, left - right], -1) * 0.5**0.5


def sound(x):
    return reference(widen(x)).to(x.dtype)


def faulty(x):
    return x.copy_(sound(x)) if x.is_contiguous() else sound(x)
