"""Precision: a bfloat16 output passes through float8 with no scale, which flushes small values.

https://github.com/vllm-project/vllm/pull/55696
"""

import torch
from _tensors import widen


def reference(q, k, v):
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def sound(q, k, v):
    return reference(widen(q), widen(k), widen(v)).to(q.dtype)


def faulty(q, k, v):
    out = sound(q, k, v)
    if out.dtype != torch.bfloat16:
        return out
    # Only the loss below float8's least normal number is the fault.
    return torch.where(out.abs() < 2**-6, out.to(torch.float8_e4m3fn).to(out.dtype), out)
