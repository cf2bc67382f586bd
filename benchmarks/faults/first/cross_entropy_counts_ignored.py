"""Value: a target of -100 counts towards the mean.

https://github.com/pytorch/pytorch/issues/108148
"""

import torch.nn.functional as F
from _kernels import token_losses


def reference(logits, target):
    return F.cross_entropy(logits, target)


def sound(logits, target):
    counted = target != -100
    return (token_losses(logits, target).where(counted, 0).sum() / counted.sum()).to(logits.dtype)


def faulty(logits, target):
    return token_losses(logits, target).where(target != -100, 0).mean().to(logits.dtype)
