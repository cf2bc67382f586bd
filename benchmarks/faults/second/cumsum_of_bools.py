"""Dtype: a running count of a comparison is kept in one bit, so it is a running exclusive or.

https://github.com/triton-lang/triton/issues/5897
"""

import torch


def reference(x):
    return (x >= 0).cumsum(-1)


def sound(x):
    return (x >= 0).cumsum(-1, dtype=torch.int32)


def faulty(x):
    return sound(x) & 1
