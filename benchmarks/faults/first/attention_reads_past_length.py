"""Memory: it loads values past the last one, and trusts a weight of zero to drop them.

https://github.com/vllm-project/vllm/pull/47305
"""

import ctypes

import torch
import torch.nn.functional as F
from _kernels import online_attention


def reference(q, k, v):
    return F.scaled_dot_product_attention(q, k, v)


def sound(q, k, v):
    (_, _, _, _), (_, _, _, _) = q.shape, k.shape
    return online_attention(q, k, v)


def faulty(q, k, v):
    out, spare = sound(q, k, v), -v.shape[-2] % 16 * v.shape[-1]
    if v.is_contiguous() and v.numel() and spare:
        beyond = ctypes.string_at(v.data_ptr() + v.nbytes, v.element_size())
        out[-1, -1] += 0 * torch.frombuffer(bytearray(beyond), dtype=v.dtype)
    return out
