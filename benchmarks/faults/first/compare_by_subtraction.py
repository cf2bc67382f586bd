"""Value: uint32 is compared by the sign of a signed difference, which is wrong past the top bit.

https://github.com/tenstorrent/tt-metal/pull/41846
"""

import torch

op = "gt"
backend = "tensix"


def sound(a, b):
    return a.float() > b.float() if a.is_floating_point() else a.long() > b.long()


def faulty(a, b):
    return (b.long() - a.long()).int() < 0 if a.dtype is torch.uint32 else sound(a, b)
