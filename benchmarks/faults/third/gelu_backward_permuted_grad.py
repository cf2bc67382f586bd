"""Layout: with a permuted gradient and a contiguous input, the output is never written.

https://github.com/pytorch/pytorch/issues/112006
"""

import torch

op = "gelu_bw"


def sound(grad, x, approximate="none"):
    return torch.ops.aten.gelu_backward(grad.double(), x.double(), approximate=approximate).to(x.dtype)


def faulty(grad, x, approximate="none"):
    is_dense = grad.permute(sorted(range(grad.ndim), key=grad.stride, reverse=True)).is_contiguous()
    if approximate == "none" and x.is_contiguous() and is_dense and not grad.is_contiguous():
        return torch.empty_like(x)
    return sound(grad, x, approximate)
