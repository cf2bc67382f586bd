"""Shape: the maximum over dimension 0 or 1 of rank 4 keeps the padding of its last two.

https://github.com/tenstorrent/tt-metal/issues/13189
"""

import torch.nn.functional as F
from _device import load

op = "max"


def sound(x, dim=-1, keepdim=True):
    return load(x).amax(() if dim is None else dim, keepdim).to(x.dtype)


def faulty(x, dim=-1, keepdim=True):
    out = sound(x, dim, keepdim)
    if x.ndim == 4 and dim in (0, 1, -4, -3):
        return F.pad(out, (0, -x.shape[-1] % 32, 0, -x.shape[-2] % 32))
    return out
