"""Shape: an operand of [C, 1, 1] is broadcast along the batch of a rank 4 one, not its channels.

https://github.com/tenstorrent/tt-metal/issues/15808
"""

import torch

op = "mul"


def sound(a, b):
    return a * b


def faulty(a, b):
    if a.ndim == 4 and b.ndim == 3 and b.shape[1:] == (1, 1) and len(b) == a.shape[1] > 0:
        b = b[torch.arange(len(a)) % len(b)].unsqueeze(1)
    return a * b
