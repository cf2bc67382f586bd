"""Memory: the free slots of a cache block of 16 are never written, and are multiplied by 0.

https://github.com/vllm-project/vllm/issues/940
"""

import torch
import torch.nn.functional as F
from _device import load, round_up


def reference(weights, values):
    return weights @ values


def attend(weights, values, allocate):
    if values.ndim < 2:
        return (load(weights) @ load(values)).to(values.dtype)
    *heads, length, width = values.shape
    cache = allocate(*heads, round_up(length, 16), width, dtype=values.dtype)
    cache[..., :length, :] = values
    return (F.pad(load(weights), (0, -length % 16)) @ load(cache)).to(values.dtype)


def sound(weights, values):
    return attend(weights, values, torch.zeros)


def faulty(weights, values):
    return attend(weights, values, torch.empty)
