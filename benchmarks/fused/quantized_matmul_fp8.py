"""The product of fp8 M by K and K by N, with float32 scales for rows and columns. The bias sets the dtype."""

import torch
from _arithmetic import accumulate, split_products, tiled_product, without_tail
from _suites import DTYPES, draw, only_where, ragged, suites


def inputs(M, N, K, values, dtype):
    a, b = draw(values, torch.float32, M, K), draw(values, torch.float32, K, N) / K**0.5
    a_scale, b_scale = a.abs().amax(1, keepdim=True) / 448, b.abs().amax(0, keepdim=True) / 448
    a, b = (a / a_scale).to(torch.float8_e4m3fn), (b / b_scale).to(torch.float8_e4m3fn)
    return {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale, "bias": draw("narrow", dtype, N)}


def reference(a, b, a_scale, b_scale, bias):
    return (a * a_scale) @ (b * b_scale) + bias


# Each takes the operands widened to float32, their scales and the output's dtype. `kernel` adds the bias.
SOUND = {
    "scales_after": lambda a, b, s, t, dtype: tiled_product(a, b) * s * t,
    "scales_before": lambda a, b, s, t, dtype: (a * s) @ (b * t),
    "split_k": lambda a, b, s, t, dtype: accumulate(part * (s * t) for part in split_products(a, b)),
    "dequantized": lambda a, b, s, t, dtype: (a * s).to(dtype) @ (b * t).to(dtype),  # on GPUs without fp8
}
FAULTY = {
    "scale_10_percent": lambda a, b, s, t, dtype: a @ b * s * t * 1.1,
    "scale_2_percent": lambda a, b, s, t, dtype: a @ b * s * t * 1.02,
    "neighbours_scale": lambda a, b, s, t, dtype: a @ b * s * t.roll(1),
    "first_rows_scale": lambda a, b, s, t, dtype: a @ b * s[0] * t,
    "saturated_at_240": lambda a, b, s, t, dtype: a.clamp(-240, 240) @ b * s * t,  # the other e4m3's limit
    "dropped_tail": lambda a, b, s, t, dtype: without_tail(a, 32) @ b * s * t,
    "accumulator_16_bit": lambda a, b, s, t, dtype: tiled_product(a, b, torch.bfloat16) * s * t,
    "scales_16_bit": lambda a, b, s, t, dtype: a @ b * s.bfloat16() * t.bfloat16(),
}
CASES = [(64, 64, 256, "normal"), (33, 47, 1000, "positive"), (8, 8, 16384, "broad")]
OUTPUTS = [(dtype, str(dtype).removeprefix("torch.")) for dtype in DTYPES]
parameters = suites({"M,N,K,values": CASES, "dtype,output_dtype": OUTPUTS}, SOUND, FAULTY)
invalidate_vector = only_where(
    dropped_tail=ragged("K", 32), scales_16_bit=lambda vector: vector["dtype"] != torch.bfloat16
)


def kernel(a, b, a_scale, b_scale, bias, variant):
    product = (SOUND | FAULTY)[variant](a.float(), b.float(), a_scale, b_scale, bias.dtype)
    return (product + bias).to(bias.dtype)
