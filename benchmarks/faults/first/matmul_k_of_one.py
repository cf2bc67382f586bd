"""Shape: the product is wrong when K is 1.

https://github.com/triton-lang/triton/issues/934
"""

import torch.nn.functional as F
from _kernels import blocked_matmul


def reference(x, weight):
    return F.linear(x, weight)


def sound(x, weight):
    return blocked_matmul(x, weight.T).to(x.dtype)


def faulty(x, weight):
    return sound(x, weight[:1].expand_as(weight) if x.shape[-1] == 1 else weight)
