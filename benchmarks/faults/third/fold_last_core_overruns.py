"""Memory: each of 64 cores writes a full share of the patches, so the last one writes past the output.

https://github.com/tenstorrent/tt-metal/issues/51213
"""

import torch
import torch.nn.functional as F
from _device import round_up, store


def reference(x):
    n, h, w, c = x.shape
    return x.reshape(n, h // 2, 2, w // 2, 2, c).transpose(2, 3).reshape(n, h // 2, w // 2, 4 * c)


def sound(x):
    folded = reference(x)
    return store(torch.empty(folded.shape, dtype=x.dtype), folded)


def faulty(x):
    folded = reference(x)
    patches = folded.flatten(0, 2)
    share = max(round_up(len(patches), 64) // 64, 1)
    return store(torch.empty(folded.shape, dtype=x.dtype), F.pad(patches, (0, 0, 0, -len(patches) % share)))
