"""Value: merging two attention states gives NaN where both are empty, with a log-sum-exp of -inf.

https://github.com/vllm-project/vllm/pull/39148
"""

import torch
from _tensors import widen


def reference(prefix, prefix_lse, suffix, suffix_lse):
    is_empty = prefix_lse.isneginf() & suffix_lse.isneginf()
    merged = prefix * (prefix_lse - suffix_lse).sigmoid() + suffix * (suffix_lse - prefix_lse).sigmoid()
    return torch.where(is_empty, 0, merged)


def sound(prefix, prefix_lse, suffix, suffix_lse):
    return reference(*map(widen, (prefix, prefix_lse, suffix, suffix_lse))).to(prefix.dtype)


def faulty(prefix, prefix_lse, suffix, suffix_lse):
    gap = widen(prefix_lse) - widen(suffix_lse)
    return (widen(prefix) * gap.sigmoid() + widen(suffix) * (-gap).sigmoid()).to(prefix.dtype)
