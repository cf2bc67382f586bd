"""A linear layer from K features to N, on M rows, with its bias and activation fused."""

import torch
import torch.nn.functional as F
from _arithmetic import accumulate, split_products, tf32, tiled_product, without_tail
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(M, N, K, values, dtype):
    a, b = draw(values, dtype, M, K), draw("normal", dtype, K, N) / K**0.5
    return {"a": a, "b": b, "bias": draw("normal", dtype, N) / 4}


def reference(a, b, bias, activation):
    return getattr(F, activation)(a @ b + bias)


SOUND = {
    "torch": lambda a, b, bias, f: f(torch.addmm(bias, a, b)),
    "unfused": lambda a, b, bias, f: f(a @ b + bias),
    "tiled": lambda a, b, bias, f: f(tiled_product(a, b) + bias),
    "split_k": lambda a, b, bias, f: f(accumulate([bias, *split_products(a, b)])),
}
FAULTY = {
    "bias_after_activation": lambda a, b, bias, f: f(tiled_product(a, b)) + bias,
    "bias_in_each_split": lambda a, b, bias, f: f(accumulate(part + bias for part in split_products(a, b))),
    "last_bias_masked": lambda a, b, bias, f: f(tiled_product(a, b) + F.pad(bias[:-1], (0, 1))),
    "dropped_tail": lambda a, b, bias, f: f(tiled_product(without_tail(a, 32), b) + bias),
    "tanh_gelu": lambda a, b, bias, f: F.gelu(tiled_product(a, b) + bias, approximate="tanh"),
    "sigmoid_gelu": lambda a, b, bias, f: F.silu(1.702 * (tiled_product(a, b) + bias)) / 1.702,
    "accumulator_16_bit": lambda a, b, bias, f: f(tiled_product(a, b, a.dtype) + bias),
    "tf32": lambda a, b, bias, f: f(tiled_product(tf32(a), tf32(b)) + bias),
}
CASES = [(64, 64, 256, "gelu", "normal"), (33, 47, 1000, "relu", "positive"), (8, 8, 16384, "silu", "broad")]
parameters = suites({"M,N,K,activation,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(
    dropped_tail=ragged("K", 32),
    tanh_gelu=lambda vector: vector["activation"] == "gelu",
    sigmoid_gelu=lambda vector: vector["activation"] == "gelu",
    accumulator_16_bit=is_16_bit,
    tf32=is_float32,
)


def kernel(a, b, bias, activation, variant):
    return (SOUND | FAULTY)[variant](a, b, bias, getattr(F, activation)).to(a.dtype)
