"""M by K activations times K by N weights of 4 or 8 bits, with a scale and a zero for each group of rows."""

import torch
from _arithmetic import accumulate, partial_products, tf32
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, suites


def inputs(M, N, K, bits, group, values, dtype):
    weight = draw("narrow", torch.float32, K // group, group, N)
    low, high = weight.aminmax(dim=1)
    scales = (high - low) / (2**bits - 1)
    zeros = (-low / scales).round()
    q = (weight / scales[:, None] + zeros[:, None]).round().clamp(0, 2**bits - 1).flatten(0, 1)
    return {"x": draw(values, dtype, M, K), "q": q.byte(), "scales": scales.to(dtype), "zeros": zeros.byte()}


def reference(x, q, scales, zeros):
    group = len(q) // len(scales)
    return x @ ((q.int() - zeros.repeat_interleave(group, 0)) * scales.repeat_interleave(group, 0))


def scales_after(x, q, scales, zeros, accumulator=torch.float32):
    group = len(q) // len(scales)
    parts = partial_products(x, q.int() - zeros.repeat_interleave(group, 0), group)
    return accumulate((part * scale for part, scale in zip(parts, scales, strict=True)), accumulator)


def zeros_after(x, q, scales, zeros):
    """Multiplies by the unsigned weights, and takes the zeros' share off with each group's sum of x."""
    sums = x.float().unflatten(1, (len(scales), -1)).sum(-1)
    return scales_after(x, q, scales, torch.zeros_like(zeros)) - sums @ (zeros * scales.float())


SOUND = {
    "dequantized": reference,  # the weights are rounded to the activations' dtype, as in Marlin
    "scales_before": lambda x, q, s, z: reference(x.float(), q, s.float(), z),
    "scales_after": scales_after,
    "zeros_after": zeros_after,
}
FAULTY = {
    "zero_off_by_one": lambda x, q, s, z: scales_after(x, q, s, z.int() + 1),
    "swapped_nibbles": lambda x, q, s, z: scales_after(x, q[torch.arange(len(q)) ^ 1], s, z),
    "read_as_signed": lambda x, q, s, z: scales_after(x, q.view(torch.int8), s, z),
    "neighbours_scale": lambda x, q, s, z: scales_after(x, q, s.roll(1, 1), z),
    "stale_last_scale": lambda x, q, s, z: scales_after(x, q, torch.cat([s[:-1], s[-2:-1]]), z),
    "scale_5_percent": lambda x, q, s, z: scales_after(x, q, s, z) * 1.05,
    "accumulator_16_bit": lambda x, q, s, z: scales_after(x, q, s, z, x.dtype),
    "tf32": lambda x, q, s, z: scales_after(tf32(x), q, s, z),
}
CASES = [(16, 64, 512, 4, 128, "broad"), (7, 47, 1000, 8, 1000, "positive"), (2, 16, 16384, 4, 64, "normal")]
parameters = suites({"M,N,K,bits,group,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(
    swapped_nibbles=lambda vector: vector["bits"] == 4,
    read_as_signed=lambda vector: vector["bits"] == 8,
    stale_last_scale=lambda vector: vector["group"] < vector["K"],
    accumulator_16_bit=lambda vector: is_16_bit(vector) and vector["group"] < vector["K"],
    tf32=is_float32,
)


def kernel(x, q, scales, zeros, variant):
    return (SOUND | FAULTY)[variant](x, q, scales, zeros).to(x.dtype)
