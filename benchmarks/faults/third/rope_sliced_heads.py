"""Layout: the heads of a query are taken to lie a head apart, which is wrong for a slice of each head.

https://github.com/vllm-project/vllm/pull/17091
"""

import torch
from _device import load, load_with


def reference(query, cos, sin):
    first, second = query.chunk(2, -1)
    return query * cos + torch.cat([-second, first], -1) * sin


def sound(query, cos, sin):
    return reference(load(query), load(cos), load(sin)).to(query.dtype)


def faulty(query, cos, sin):
    if query.ndim == 3 and query.stride(2) == 1:
        query = load_with(query, (query.stride(0), query.shape[2], 1))
    return sound(query, cos, sin)
