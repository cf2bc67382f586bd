"""The product of M by K and K by N."""

import torch
from _arithmetic import accumulate, sequential_sum, split_products, tf32, tiled_product, without_tail
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(M, N, K, values, dtype):
    return {"a": draw(values, dtype, M, K), "b": draw(values, dtype, K, N)}


def reference(a, b):
    return a @ b


def unmasked_tail(a, b):
    """The last tile's offsets wrap around, so the first terms count twice."""
    index = torch.arange(len(b) + -len(b) % 32) % len(b)
    return tiled_product(a[:, index], b[index])


def unwritten_corner(a, b):
    out = tiled_product(a, b)
    out[-1, -1] = 0
    return out


SOUND = {
    "torch": reference,
    "tiled": tiled_product,
    "split_k": lambda a, b: accumulate(split_products(a, b)),
    "sequential": lambda a, b: sequential_sum(a.float()[:, None] * b.T)[..., 0],
}
FAULTY = {
    "dropped_tail": lambda a, b: tiled_product(without_tail(a, 32), b),
    "unmasked_tail": unmasked_tail,
    "last_term_dropped": lambda a, b: tiled_product(a[:, :-1], b[:-1]),
    "lost_split": lambda a, b: accumulate(split_products(a, b)[1:]),
    "unwritten_corner": unwritten_corner,
    "scale_2_percent": lambda a, b: tiled_product(a, b) * 1.02,
    "accumulator_16_bit": lambda a, b: tiled_product(a, b, a.dtype),
    "tf32": lambda a, b: tiled_product(tf32(a), tf32(b)),
    "through_bfloat16": lambda a, b: tiled_product(
        a, b
    ).bfloat16(),  # a cast left from another dtype's kernel
}
CASES = [(64, 64, 256, "narrow"), (33, 47, 1000, "broad"), (8, 8, 16384, "normal"), (5, 9, 16381, "positive")]
parameters = suites({"M,N,K,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(
    dropped_tail=ragged("K", 32),
    unmasked_tail=ragged("K", 32),
    accumulator_16_bit=is_16_bit,
    tf32=is_float32,
    through_bfloat16=lambda vector: vector["dtype"] != torch.bfloat16,
)


def kernel(a, b, variant):
    return (SOUND | FAULTY)[variant](a, b).to(a.dtype)
