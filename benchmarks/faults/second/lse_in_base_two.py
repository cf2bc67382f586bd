"""Value: the log-sum-exp of the scores comes in base 2, where the natural one is due.

https://github.com/vllm-project/vllm/pull/52796
"""

import math

from _tensors import widen

op = "logsumexp"


def sound(x, dim=-1, keepdim=True):
    return widen(x).logsumexp(dim, keepdim).to(x.dtype)


def faulty(x, dim=-1, keepdim=True):
    return (widen(x).logsumexp(dim, keepdim) / math.log(2)).to(x.dtype)
