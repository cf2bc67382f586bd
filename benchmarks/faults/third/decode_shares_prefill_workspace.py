"""State: the path for one row needs a workspace of zeros, and the path for many leaves its sums there.

https://github.com/vllm-project/vllm/pull/25520
"""

import torch
from _device import load

op = "matmul"
workspace = torch.zeros(4096)


def sound(a, b):
    return (load(a) @ load(b)).to(a.dtype)


def faulty(a, b):
    product = load(a) @ load(b)
    if a.ndim < 2 or product.dtype is not torch.float32:
        return product.to(a.dtype)
    flat, used = product.flatten().clone(), min(product.numel(), len(workspace))
    if a.shape[-2] == 1:
        flat[:used] += workspace[:used]
        workspace[:used] = 0
    else:
        workspace[:used] = flat[:used]
    return flat.view(product.shape).to(a.dtype)
