"""Value: values outside the sliding window get a weight of 0 but are still read, so a NaN there spreads.

https://github.com/vllm-project/vllm/pull/30887
"""

import torch
from _tensors import widen

WINDOW = 16


def reference(q, k, v):
    k, v = k[..., -WINDOW:, :], v[..., -WINDOW:, :]
    return (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v


def sound(q, k, v):
    return reference(widen(q), widen(k), widen(v)).to(q.dtype)


def faulty(q, k, v):
    scores = widen(q) @ widen(k).mT * q.shape[-1] ** -0.5
    scores[..., :-WINDOW] = -torch.inf
    return (scores.softmax(-1) @ widen(v)).to(q.dtype)
