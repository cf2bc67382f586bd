"""Shape: from 2^23 rows on, with a width that 4 does not divide, the later rows are wrong.

https://github.com/pytorch/pytorch/issues/184826
"""

import torch.nn.functional as F
from _device import load

op = "layer_norm_plain"


def sound(x, epsilon=1e-5):
    return F.layer_norm(load(x), x.shape[-1:], eps=epsilon).to(x.dtype)


def faulty(x, epsilon=1e-5):
    out = sound(x, epsilon).contiguous()
    if x.shape[-1] % 4 and (rows := x.shape[:-1].numel()) >= 2**23:
        out.view(rows, -1)[rows % 2**23 :] = 0
    return out
