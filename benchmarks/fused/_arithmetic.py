"""How GPU kernels round and accumulate, on the CPU. Blocks run along the last dimension."""

import math
from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

LOG2E = math.log2(math.e)


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype).float()


def tf32(x: Tensor) -> Tensor:
    """Rounds to the nearest value with 10 bits of mantissa."""
    return ((x.float().contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def in_float32(function: Callable, *tensors: Tensor, **options: object) -> Tensor | tuple[Tensor, ...]:
    """Widens the floats, and rounds each result once to the first tensor's dtype."""
    result = function(*(x.float() if x.is_floating_point() else x for x in tensors), **options)
    if isinstance(result, tuple):
        return tuple(x.to(tensors[0].dtype) for x in result)
    return result.to(tensors[0].dtype)


def gradients(function: Callable, grad: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
    with torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in tensors]
        return torch.autograd.grad(function(*leaves), leaves, grad)


def padded(x: Tensor, block: int) -> Tensor:
    return F.pad(x, (0, -x.shape[-1] % block))


def without_tail(x: Tensor, block: int) -> Tensor:
    """Zeroes what a loop of `length // block` steps never reaches."""
    length = x.shape[-1]
    return x.masked_fill(torch.arange(length) >= length - length % block, 0)


def accumulate(terms: Iterable[Tensor], dtype: torch.dtype = torch.float32) -> Tensor:
    total = torch.zeros(())
    for term in terms:
        total = rounded(total + term, dtype)
    return total


def sequential_sum(x: Tensor) -> Tensor:
    """Left to right in float32, which `scatter_add` is on the CPU and `sum` and `cumsum` are not."""
    first = torch.zeros(x.shape[-1], dtype=torch.int64).expand(x.shape)
    return torch.zeros(*x.shape[:-1], 1).scatter_add(-1, first, x.float())


def lane_sum(x: Tensor, lanes: int = 256) -> Tensor:
    """Each thread adds up a strided share, and a tree joins the threads."""
    return sequential_sum(padded(x, lanes).unflatten(-1, (-1, lanes)).mT).sum(-2)


def block_sum(x: Tensor, dtype: torch.dtype = torch.float32, block: int = 128) -> Tensor:
    """Adds each block's exact sum to a running total that is kept in `dtype`."""
    return accumulate(padded(x.float(), block).unflatten(-1, (-1, block)).sum(-1).split(1, -1), dtype)


def partial_products(a: Tensor, b: Tensor, block: int) -> list[Tensor]:
    return [x @ y for x, y in zip(a.float().split(block, -1), b.float().split(block, -2), strict=True)]


def tiled_product(a: Tensor, b: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    return accumulate(partial_products(a, b, 32), dtype)


def split_products(a: Tensor, b: Tensor) -> list[Tensor]:
    """What the four workers of a split-K product each come to."""
    return partial_products(a, b, math.ceil(a.shape[-1] / 4))


def online_normalizer(
    x: Tensor, rescale: bool = True, log2e: float = LOG2E, dtype: torch.dtype = torch.float32
) -> tuple[Tensor, Tensor]:
    """Softmax's maximum and denominator in one pass."""
    top, total = torch.tensor(-math.inf), torch.zeros(())
    for block in x.float().split(512, -1):
        previous, top = top, torch.maximum(top, block.amax(-1, keepdim=True))
        if rescale:
            total = total * torch.exp2((previous - top) * log2e)
        total = rounded(total + torch.exp2((block - top) * log2e).sum(-1, keepdim=True), dtype)
    return top, total
