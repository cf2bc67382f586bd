"""Memory: positions are written 32 at a time, so the last chunk runs past the output.

https://github.com/tenstorrent/tt-metal/issues/51278
"""

import torch
from _device import round_up, store


def reference(x):
    return torch.arange(x.shape[-1])


def sound(x):
    return store(torch.empty(x.shape[-1], dtype=torch.int32), torch.arange(x.shape[-1]))


def faulty(x):
    return store(torch.empty(x.shape[-1], dtype=torch.int32), torch.arange(round_up(x.shape[-1], 32)))
