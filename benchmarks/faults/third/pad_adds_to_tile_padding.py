"""Shape: a ragged tensor is first padded to whole tiles, and the padding asked for comes on top.

https://github.com/tenstorrent/tt-metal/issues/19513
"""

import torch.nn.functional as F

op = "pad"


def sound(x, padding=(0, 32), value=0):
    return F.pad(x, padding, value=value)


def faulty(x, padding=(0, 32), value=0):
    if x.ndim >= 2:
        x = F.pad(x, (0, -x.shape[-1] % 32, 0, -x.shape[-2] % 32), value=value)
    return sound(x, padding, value)
