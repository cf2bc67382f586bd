"""Memory: at a width of 768, the columns from 257 on are not written.

https://github.com/vllm-project/vllm-xpu-kernels/issues/454
"""

import torch
import torch.nn.functional as F


def reference(x):
    gate, up = x.chunk(2, -1)
    return F.silu(gate) * up


def written(x, columns):
    gate, up = x.float().chunk(2, -1)
    out = torch.empty(gate.shape, dtype=x.dtype)
    out[..., :columns] = (gate * torch.sigmoid(gate) * up)[..., :columns]
    return out


def sound(x):
    return written(x, None)


def faulty(x):
    return written(x, 257 if x.shape[-1] == 2 * 768 else None)
