"""RMS norm over M rows of N."""

from functools import partial

import torch
import torch.nn.functional as F
from _rms import EPS, FAULTY_SCALES, invalidate_scale, scale, sequential_scale
from _suites import DTYPES, draw, suites


def inputs(M, N, values, dtype):
    return {"x": draw(values, dtype, M, N), "weight": 1 + draw("normal", dtype, N) / 4}


def reference(x, weight):
    return F.rms_norm(x, weight.shape, weight, EPS)


def fused(x, weight, scale=scale):
    return (x * scale(x.float(), x.dtype) * weight).to(x.dtype)


SOUND = {
    "torch": reference,
    "float32": fused,
    "sequential": partial(fused, scale=sequential_scale),
    "hugging_face": lambda x, weight: fused(x, 1) * weight,  # rounds before the weight, and after it
}
FAULTY = {name: partial(fused, scale=faulty) for name, faulty in FAULTY_SCALES.items()} | {
    "centered": partial(fused, scale=lambda x, dtype: scale(x - x.mean(-1, keepdim=True), dtype)),
    "wrong_epsilon": partial(fused, scale=lambda x, _: torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6)),
}
CASES = [(16, 4096, "narrow"), (7, 1000, "wide"), (2, 128000, "positive")]
parameters = suites({"M,N,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = invalidate_scale


def kernel(x, weight, variant):
    return (SOUND | FAULTY)[variant](x, weight)
