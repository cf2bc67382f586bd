"""The float32 loss of each of M tokens, over a vocabulary of V."""

from functools import partial

import torch.nn.functional as F
from _arithmetic import rounded
from _logits import (
    CASES,
    FAULTY_LSES,
    IGNORED,
    draw_batch,
    invalidate_lse,
    online_lse,
    sequential_lse,
    sharded_lse,
)
from _suites import DTYPES, suites

inputs = draw_batch


def reference(logits, target):
    return F.cross_entropy(logits, target, reduction="none")


def fused(logits, target, lse=online_lse):
    loss = lse(logits) - logits.gather(1, target.clamp(min=0)[:, None])
    return loss[:, 0].masked_fill(target == IGNORED, 0)


SOUND = {
    "torch": lambda logits, target: reference(logits.float(), target),
    "online_exp2": fused,
    "sequential": partial(fused, lse=sequential_lse),
    "sharded": partial(fused, lse=sharded_lse),
}
FAULTY = {name: partial(fused, lse=lse) for name, lse in FAULTY_LSES.items()} | {
    "ignore_index_ignored": lambda logits, target: fused(logits, target.clamp(min=0)),
    "target_off_by_one": lambda logits, target: fused(logits.roll(1, 1), target),
    "lse_16_bit": partial(fused, lse=lambda logits: rounded(online_lse(logits), logits.dtype)),
    "epsilon_in_log": lambda logits, target: F.nll_loss(
        (logits.float().softmax(-1) + 1e-8).log(), target, reduction="none"
    ),
}
parameters = suites({"M,V,values": CASES, "dtype": DTYPES, "output_dtype": ["float32"]}, SOUND, FAULTY)
invalidate_vector = invalidate_lse


def kernel(logits, target, variant):
    return (SOUND | FAULTY)[variant](logits, target)
