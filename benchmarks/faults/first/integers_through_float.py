"""Value: the second operand of an int32 sum goes through float32, which has no odd numbers above 2**24.

https://github.com/tenstorrent/tt-metal/pull/48209
"""

import torch

op = "add"


def sound(a, b):
    return (a.float() + b.float()).to(a.dtype) if a.is_floating_point() else a + b


def faulty(a, b):
    return sound(a, b.float().int() if b.dtype is torch.int32 else b)
