"""Memory: 8 cores share the tiles of rows, and the last writes a full share past the output.

https://github.com/tenstorrent/tt-metal/issues/17491
"""

import torch
import torch.nn.functional as F
from _device import load, round_up, store

op = "matmul"


def sound(a, b):
    return (load(a) @ load(b)).to(a.dtype)


def faulty(a, b):
    product = sound(a, b)
    if product.ndim < 2 or product.shape[:-2].numel() != 1 or not product.numel():
        return product
    tiles = round_up(product.shape[-2], 32) // 32
    beyond = -tiles % (round_up(tiles, 8) // 8) * 32
    return store(torch.empty(product.shape, dtype=a.dtype), F.pad(product, (0, 0, 0, beyond)))
