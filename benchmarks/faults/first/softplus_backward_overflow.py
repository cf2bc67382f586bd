"""Value: the derivative is exp(x) / (1 + exp(x)), which gives 0 from 88 up to the threshold.

https://github.com/tenstorrent/tt-metal/pull/56397
"""

import torch


def reference(grad, x):
    return torch.where(x > 100, grad, grad * torch.sigmoid(x))


def sound(grad, x):
    return torch.where(x > 100, grad.float(), grad.float() / (1 + (-x.float()).exp())).to(x.dtype)


def faulty(grad, x):
    e = x.float().exp()
    return torch.where(x > 100, grad.float(), grad.float() * torch.where(e.isinf(), 0, e / (1 + e))).to(
        x.dtype
    )
