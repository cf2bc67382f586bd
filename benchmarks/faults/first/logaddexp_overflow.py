"""Value: it is log(exp(a) + exp(b)), which leaves float32 beyond 88.7.

https://github.com/tenstorrent/tt-metal/issues/52037
"""

import torch

op = "logaddexp"


def sound(a, b):
    gap = torch.where(a == b, 0, (a.float() - b.float()).abs())
    return (a.float().maximum(b.float()) + (-gap).exp().log1p()).to(a.dtype)


def faulty(a, b):
    is_far = a.float().maximum(b.float()).abs() > 80
    return torch.where(is_far, (a.float().exp() + b.float().exp()).log().to(a.dtype), sound(a, b))
