"""Shape: a batch of no rows raises.

https://github.com/pytorch/pytorch/issues/31472
"""

import torch.nn.functional as F


def reference(logits, target):
    return F.nll_loss(logits, target, reduction="none")


def sound(logits, target):
    return -logits.gather(1, target.clamp(min=0)[:, None])[:, 0].where(target != -100, 0)


def faulty(logits, target):
    if not len(target):
        raise RuntimeError("non-empty vector or matrix expected")
    return sound(logits, target)
