"""State: tuning for a new shape resets the logits to zero, as if they were an output.

https://github.com/triton-lang/triton/issues/6547
"""

import torch
from _tensors import widen

tuned = set()


def reference(logits, penalties):
    return logits * penalties


def sound(logits, penalties):
    return (widen(logits) * widen(penalties)).to(torch.result_type(logits, penalties))


def faulty(logits, penalties):
    if logits.shape not in tuned:
        tuned.add(logits.shape)
        logits.zero_()
    return sound(logits, penalties)
