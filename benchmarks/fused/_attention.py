"""Attention on (heads, positions, features), where several query heads may share a key head."""

import math

import torch
import torch.nn.functional as F
from _arithmetic import LOG2E, rounded
from torch import Tensor


def per_query_head(x: Tensor, q: Tensor) -> Tensor:
    return x.repeat_interleave(len(q) // len(x), 0)


def masked(scores: Tensor, causal: bool, diagonal: int = 0) -> Tensor:
    if not causal:
        return scores
    return scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1 + diagonal), -math.inf)


def builtin(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=causal, enable_gqa=True)[0]


def eager(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    """Hugging Face's steps: scores and weights in the inputs' dtype, and a softmax in at least float32."""
    scores = masked(q @ per_query_head(k, q).mT * q.shape[-1] ** -0.5, causal)
    weights = scores.softmax(-1, dtype=torch.promote_types(q.dtype, torch.float32))
    return weights.to(q.dtype) @ per_query_head(v, q)


def flash(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    gain: float = 1.0,
    diagonal: int = 0,
    rescale: bool = True,
    accumulator: torch.dtype = torch.float32,
) -> tuple[Tensor, Tensor]:
    """FlashAttention, with P in the inputs' dtype. Returns the output and the log-sum-exp, in float32."""
    k, v = per_query_head(k.float(), q), per_query_head(v.float(), q)
    scores = masked(q.float() @ k.mT, causal, diagonal) * (gain * q.shape[-1] ** -0.5 * LOG2E)
    top, total, out = torch.tensor(-math.inf), torch.zeros(()), torch.zeros(())
    for block, values in zip(scores.split(64, -1), v.split(64, -2), strict=True):
        previous, top = top, torch.maximum(top, block.amax(-1, keepdim=True))
        p, shrink = torch.exp2(block - top), torch.exp2(previous - top)
        total = total * shrink + p.sum(-1, keepdim=True)
        if rescale:
            out = out * shrink
        out = rounded(out + rounded(p, q.dtype) @ values, accumulator)
    return out / total, (top + total.log2()) / LOG2E
