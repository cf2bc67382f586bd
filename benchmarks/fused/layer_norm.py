"""Layer norm over M rows of N, with the float32 mean and reciprocal deviation that its backward needs."""

from functools import partial

import torch
from _arithmetic import block_sum, lane_sum, padded, rounded, sequential_sum, without_tail
from _suites import DTYPES, draw, is_16_bit, only_where, ragged, suites

EPS = 1e-5


def inputs(M, N, values, dtype):
    weight, bias = draw("normal", dtype, 2, N)
    return {"x": draw(values, dtype, M, N), "weight": 1 + weight / 4, "bias": bias / 4}


def reference(x, weight, bias):
    mean = x.mean(-1, keepdim=True)
    rstd = torch.rsqrt(x.var(-1, correction=0, keepdim=True) + EPS)
    return (x - mean) * rstd * weight + bias, mean, rstd


def two_pass(x, total=lane_sum, correction=0):
    mean = total(x) / x.shape[1]
    return mean, total((x - mean) ** 2) / (x.shape[1] - correction)


def moments(x):
    mean = lane_sum(x) / x.shape[1]
    return mean, lane_sum(x * x) / x.shape[1] - mean * mean


def welford(x, between_blocks=True):
    count, mean, squares = 0, 0, 0
    for block in x.split(512, -1):
        size, (variance, center) = block.shape[1], torch.var_mean(block, -1, correction=0, keepdim=True)
        count, delta = count + size, center - mean
        mean, squares = mean + delta * (size / count), squares + variance * size
        if between_blocks:
            squares = squares + delta**2 * (size * (count - size) / count)
    return mean, squares / count


def unmasked(x):
    """The zeros that pad the last block are centered and squared too."""
    mean = lane_sum(x) / x.shape[1]
    return mean, lane_sum((padded(x, 512) - mean) ** 2) / x.shape[1]


def fused(x, weight, bias, statistics=two_pass, root=lambda variance: torch.rsqrt(variance + EPS)):
    mean, variance = statistics(x.float())
    rstd = root(variance)
    return ((x - mean) * rstd * weight + bias).to(x.dtype), mean, rstd


def affine_in_dtype(x, weight, bias):
    y, mean, rstd = fused(x, 1, 0)
    return y * weight + bias, mean, rstd


SOUND = {
    # Beside float32 parameters, torch keeps its statistics in float32 on the CPU too.
    "torch": lambda x, w, b: torch.native_layer_norm(x, w.shape, w.float(), b.float(), EPS),
    "two_pass": fused,
    "sequential": partial(fused, statistics=partial(two_pass, total=sequential_sum)),
    "welford": partial(fused, statistics=welford),
    "moments": partial(fused, statistics=moments),  # E[x^2] - E[x]^2, as Flax does by default
    "affine_in_dtype": affine_in_dtype,
}
FAULTY = {
    "epsilon_outside_root": partial(fused, root=lambda variance: 1 / (variance.sqrt() + EPS)),
    "wrong_epsilon": partial(fused, root=lambda variance: torch.rsqrt(variance + 1e-6)),
    "n_minus_1": partial(fused, statistics=partial(two_pass, correction=1)),
    "dropped_tail": partial(
        fused, statistics=lambda x: two_pass(x, lambda y: lane_sum(without_tail(y, 512)))
    ),
    "unmasked_tail": partial(fused, statistics=unmasked),
    "welford_without_delta": partial(fused, statistics=partial(welford, between_blocks=False)),
    "accumulator_16_bit": lambda x, w, b: fused(
        x, w, b, lambda y: two_pass(y, partial(block_sum, dtype=x.dtype))
    ),
    "statistics_16_bit": lambda x, w, b: fused(x, w, b, lambda y: [rounded(s, x.dtype) for s in two_pass(y)]),
}
CASES = [(16, 4096, "narrow"), (7, 1000, "positive"), (3, 32000, "normal")]
AXES = {"M,N,values": CASES, "dtype": DTYPES, "output_dtype": [(None, "float32", "float32")]}
parameters = suites(AXES, SOUND, FAULTY)
invalidate_vector = only_where(
    dropped_tail=ragged("N", 512),
    unmasked_tail=ragged("N", 512),
    accumulator_16_bit=is_16_bit,
    statistics_16_bit=is_16_bit,
)


def kernel(x, weight, bias, variant):
    return (SOUND | FAULTY)[variant](x, weight, bias)
