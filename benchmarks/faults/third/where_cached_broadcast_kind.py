"""State: the key has padded shapes, so the way that each operand broadcasts is an earlier call's.

https://github.com/tenstorrent/tt-metal/pull/43372
"""

import torch
import torch.nn.functional as F
from _device import round_up

op = "where"
programs = {}


def sound(condition, a, b):
    return torch.where(condition != 0, a, b)


def faulty(condition, a, b):
    operands = [condition, a, b]
    if min(each.ndim for each in operands) < 2 or not all(each.numel() for each in operands):
        return sound(*operands)
    height, width = torch.broadcast_shapes(*(each.shape for each in operands))[-2:]
    kinds = [(each.shape[-2] < height, each.shape[-1] < width) for each in operands]
    padded = tuple((each.shape[:-2], *(round_up(size, 32) for size in each.shape[-2:])) for each in operands)
    key = (a.dtype, padded, any(rows for rows, _ in kinds), any(columns for _, columns in kinds))
    read = []
    for each, (rows, columns) in zip(operands, programs.setdefault(key, kinds), strict=True):
        tiles = F.pad(each, (0, width - each.shape[-1], 0, height - each.shape[-2]))
        read.append(tiles[..., : 1 if rows else height, : 1 if columns else width].expand(tiles.shape))
    return sound(*read)
