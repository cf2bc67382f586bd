"""The gradient of the mean loss of M tokens, over a vocabulary of V."""

from functools import partial

import torch.nn.functional as F
from _arithmetic import gradients, in_float32, rounded
from _logits import CASES, FAULTY_LSES, IGNORED, draw_batch, invalidate_lse, online_lse, sharded_lse
from _suites import DTYPES, suites

inputs = draw_batch


def reference(logits, target):
    return gradients(lambda x: F.cross_entropy(x, target), logits.new_ones(()), logits)[0]


def fused(logits, target, lse=online_lse, in_place=False, fault=None):
    kept = (target != IGNORED)[:, None]
    p = (logits - lse(logits)).exp()
    if in_place:
        p = rounded(p, logits.dtype)
    grad = p.scatter_add(1, target.clamp(min=0)[:, None], -kept.float())
    if fault != "ignore_index_ignored":
        grad = grad * kept
    return (grad / (len(target) if fault == "mean_over_all_rows" else kept.sum())).to(logits.dtype)


def stored_log_softmax(logits, target):
    """torch's steps on a GPU: the backward reads log-probabilities that were rounded to the logits' dtype."""
    log_p = rounded(logits.float().log_softmax(-1), logits.dtype)
    return fused(log_p, target, lse=lambda _: 0).to(logits.dtype)


# torch's own 16-bit op is left out: on the CPU its denominator overflows float16 on long rows.
SOUND = {
    "stored_log_softmax": stored_log_softmax,
    "float32": partial(in_float32, reference),
    "online_exp2": fused,
    "sharded_in_place": partial(fused, lse=sharded_lse, in_place=True),  # probabilities overwrite the logits
}
FAULTY = {name: partial(fused, lse=lse) for name, lse in FAULTY_LSES.items()} | {
    "ignore_index_ignored": partial(fused, fault="ignore_index_ignored"),
    "mean_over_all_rows": partial(fused, fault="mean_over_all_rows"),
    "scale_5_percent": lambda logits, target: fused(logits, target) * 1.05,
}
parameters = suites({"M,V,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = invalidate_lse


def kernel(logits, target, variant):
    return (SOUND | FAULTY)[variant](logits, target)
