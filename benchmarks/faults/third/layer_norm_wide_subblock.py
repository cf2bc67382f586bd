"""Shape: a row is shared by 16 cores, and a share of more than 8 tiles overruns the registers.

https://github.com/tenstorrent/tt-metal/issues/14222
"""

import torch
import torch.nn.functional as F
from _device import load, round_up

op = "layer_norm"


def sound(x, weight, bias, epsilon=1e-5):
    return F.layer_norm(load(x), x.shape[-1:], load(weight), load(bias), epsilon).to(x.dtype)


def faulty(x, weight, bias, epsilon=1e-5):
    share, columns = round_up(x.shape[-1], 16 * 32) // 16, torch.arange(x.shape[-1])
    if share > 8 * 32:
        x = x[..., columns // share * share + columns % share % (8 * 32)]
    return sound(x, weight, bias, epsilon)
