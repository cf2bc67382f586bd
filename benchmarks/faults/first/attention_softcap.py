"""Value: the cap's tanh is a quotient of exponentials, which is NaN for large scores.

https://github.com/vllm-project/vllm/issues/56578
"""

import torch
from _kernels import online_attention


def reference(q, k, v, softcap=30.0):
    return (softcap * torch.tanh(q @ k.mT * q.shape[-1] ** -0.5 / softcap)).softmax(-1) @ v


def sound(q, k, v, softcap=30.0):
    return online_attention(q, k, v, lambda scores: softcap * torch.tanh(scores / softcap))


def faulty(q, k, v, softcap=30.0):
    def capped(scores):
        s = scores / softcap
        return softcap * torch.where(s.abs() > 10, s.sinh() / s.cosh(), s.tanh())

    return online_attention(q, k, v, capped)
