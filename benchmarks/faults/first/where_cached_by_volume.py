"""State: programs are cached by their operands' volumes, and keep the strides of the first call.

https://github.com/tenstorrent/tt-metal/pull/55167
"""

import torch

op = "where"
programs = {}


def sound(condition, a, b):
    return torch.where(condition != 0, a, b)


def faulty(condition, a, b):
    shape = torch.broadcast_shapes(condition.shape, a.shape, b.shape)
    first = programs.setdefault((condition.numel(), shape), condition.shape)
    return sound(condition.reshape(first), a, b)
