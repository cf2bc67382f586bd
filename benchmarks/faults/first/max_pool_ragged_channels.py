"""Shape: with more than 32 channels, a last, partial tile of them is wrong.

https://github.com/tenstorrent/tt-metal/issues/15731
"""

import torch.nn.functional as F
from _kernels import window_max


def reference(x):
    return F.max_pool2d(x, 3, 2, 1)


def sound(x):
    return window_max(x)


def faulty(x):
    out, whole = window_max(x), x.shape[1] // 32 * 32
    if whole:
        out[:, whole:] = out[:, : x.shape[1] - whole]
    return out
