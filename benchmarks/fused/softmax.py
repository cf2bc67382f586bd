"""Softmax over M rows of N."""

from functools import partial

import torch
from _arithmetic import LOG2E, in_float32, lane_sum, online_normalizer, padded, sequential_sum, without_tail
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(M, N, values, dtype):
    return {"x": draw(values, dtype, M, N)}


def reference(x):
    return x.softmax(-1)


def three_pass(x, total=lane_sum, exp=torch.exp, subtract_max=True):
    top = x.amax(-1, keepdim=True) if subtract_max else 0
    e = exp(x.float() - top)
    return (e * total(e).reciprocal()).to(x.dtype)


def online(x, log2e=LOG2E, **options):
    top, total = online_normalizer(x, log2e=log2e, **options)
    return (torch.exp2((x.float() - top) * log2e) / total).to(x.dtype)


SOUND = {
    "torch": reference,
    "from_logsumexp": partial(in_float32, lambda x: (x - x.logsumexp(-1, keepdim=True)).exp()),
    "three_pass": three_pass,
    "sequential": partial(three_pass, total=sequential_sum),
    "online_exp2": online,
}
FAULTY = {
    "no_max": partial(three_pass, subtract_max=False),
    "dropped_tail": partial(three_pass, total=lambda e: lane_sum(without_tail(e, 512))),
    "unmasked_tail": lambda x: online(padded(x, 512))[:, : x.shape[1]],  # loads 0 for -inf
    "no_rescale": partial(online, rescale=False),
    "temperature_2_percent": partial(online, log2e=1.02 * LOG2E),
    "short_log2e": partial(online, log2e=1.44),
    "accumulator_16_bit": lambda x: online(x, dtype=x.dtype),
    "exp_16_bit": partial(three_pass, exp=lambda x: x.half().exp().float()),
}
CASES = [(16, 1024, "wide"), (7, 1000, "positive"), (3, 32000, "broad"), (2, 128000, "normal")]
parameters = suites({"M,N,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(
    no_max=lambda vector: vector["values"] == "wide",
    dropped_tail=ragged("N", 512),
    unmasked_tail=ragged("N", 512),
    accumulator_16_bit=is_16_bit,
    exp_16_bit=is_float32,
)


def kernel(x, variant):
    return (SOUND | FAULTY)[variant](x)
