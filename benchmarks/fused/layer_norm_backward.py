"""Layer norm's gradients for x, weight and bias, over M rows of N."""

from functools import partial

import torch
import torch.nn.functional as F
from _arithmetic import block_sum, gradients, in_float32, lane_sum, rounded, sequential_sum, without_tail
from _suites import DTYPES, draw, is_16_bit, only_where, ragged, suites


def inputs(M, N, values, dtype):
    grad, x = draw("normal", dtype, M, N), draw(values, dtype, M, N)
    return {"grad": grad, "x": x, "weight": 1 + draw("normal", dtype, N) / 4}


def reference(grad, x, weight):
    return gradients(
        lambda x, w, b: F.layer_norm(x, w.shape, w, b), grad, x, weight, torch.zeros_like(weight)
    )


def partial_sums(terms):
    return block_sum(terms, block=16)


def fused(grad, x, weight, fault=None, over_rows=partial_sums, from_output=False):
    dtype, grad, N = x.dtype, grad.float(), x.shape[1]
    variance, mean = torch.var_mean(x.float(), -1, correction=0, keepdim=True)
    rstd = 1 / (variance.sqrt() + 1e-5) if fault == "epsilon_outside_root" else torch.rsqrt(variance + 1e-5)
    normal = rounded((x - mean) * rstd, dtype) if from_output else (x - mean) * rstd
    scaled = grad * weight
    summed = grad if fault == "sums_without_weight" else scaled
    shift = 0 if fault == "no_mean_term" else lane_sum(summed) / N
    slope = lane_sum(summed * normal) / (N - 1 if fault == "n_minus_1" else N)
    dx = (scaled - shift - normal * slope) * rstd
    return dx.to(dtype), *(over_rows(terms.T)[:, 0].to(dtype) for terms in (grad * normal, grad))


# torch's own 16-bit op is left out: on the CPU it adds up the parameters' gradients in 16 bits.
SOUND = {
    "float32": partial(in_float32, reference),
    "partial_sums": fused,
    "atomics": partial(fused, over_rows=sequential_sum),
    "from_output": partial(fused, from_output=True),  # saves memory by keeping the rounded output, not x
}
FAULTS = ["no_mean_term", "sums_without_weight", "n_minus_1", "epsilon_outside_root"]
FAULTY = {fault: partial(fused, fault=fault) for fault in FAULTS} | {
    "dropped_rows": partial(fused, over_rows=lambda terms: lane_sum(without_tail(terms, 16), 16)),
    "atomics_16_bit": lambda grad, x, w: fused(
        grad, x, w, over_rows=partial(block_sum, dtype=x.dtype, block=1)
    ),
}
CASES = [(32, 1024, "narrow"), (1001, 72, "positive"), (3, 32000, "normal")]
parameters = suites({"M,N,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(dropped_rows=ragged("M", 16), atomics_16_bit=is_16_bit)


def kernel(grad, x, weight, variant):
    return (SOUND | FAULTY)[variant](grad, x, weight)
