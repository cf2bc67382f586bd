"""RMS norm of x plus a residual, over M rows of N. Also returns the sum, and the scale in float32."""

from functools import partial

import torch
from _arithmetic import rounded
from _rms import EPS, FAULTY_SCALES, invalidate_scale, scale, sequential_scale
from _suites import DTYPES, draw, suites


def inputs(M, N, values, dtype):
    x, residual = draw(values, dtype, 2, M, N)
    return {"x": x / 2, "residual": residual.clone(), "weight": 1 + draw("normal", dtype, N) / 4}


def reference(x, residual, weight):
    total = x + residual
    rstd = torch.rsqrt(total.pow(2).mean(-1, keepdim=True) + EPS)
    return total * rstd * weight, total, rstd


def fused(x, residual, weight, scale=scale, sum_dtype=torch.float32):
    total = rounded(x.float() + residual, sum_dtype)
    rstd = scale(total, x.dtype)
    return (total * rstd * weight).to(x.dtype), total.to(x.dtype), rstd


def hugging_face(x, residual, weight):
    y, total, rstd = fused(x, residual, 1, sum_dtype=x.dtype)
    return y * weight, total, rstd


def stale_residual(x, residual, weight):
    y, _, rstd = fused(x, residual, weight)
    return y, residual.clone(), rstd


SOUND = {
    "float32": fused,
    "sequential": partial(fused, scale=sequential_scale),
    "stored_sum": lambda x, r, w: fused(x, r, w, sum_dtype=x.dtype),  # normalizes the sum as it was rounded
    "hugging_face": hugging_face,
}
FAULTY = {name: partial(fused, scale=faulty) for name, faulty in FAULTY_SCALES.items()} | {
    "stale_residual": stale_residual,
    "scale_before_add": lambda x, r, w: fused(x, r, w, lambda _, dtype: scale(r.float(), dtype)),
}
CASES = [(16, 4096, "narrow"), (33, 600, "normal"), (3, 32000, "positive")]
AXES = {"M,N,values": CASES, "dtype": DTYPES, "output_dtype": [(None, None, "float32")]}
parameters = suites(AXES, SOUND, FAULTY)
invalidate_vector = invalidate_scale


def kernel(x, residual, weight, variant):
    return (SOUND | FAULTY)[variant](x, residual, weight)
