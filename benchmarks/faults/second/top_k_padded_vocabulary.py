"""Layout: rows are taken to lie a vocabulary apart, which is wrong for a slice of padded logits.

https://github.com/vllm-project/vllm/issues/42684
"""

import torch
from _tensors import read_flat, widen


def reference(logits):
    lowest_kept = logits.topk(min(5, logits.shape[-1])).values[..., -1:]
    return logits.masked_fill(logits < lowest_kept, -torch.inf)


def sound(logits):
    return reference(widen(logits)).to(logits.dtype)


def faulty(logits):
    if logits.ndim == 2 and logits.stride(1) == 1:
        logits = read_flat(logits)
    return sound(logits)
