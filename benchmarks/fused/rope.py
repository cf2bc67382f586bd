"""Rotary embedding of L positions from `start`, in H heads of D features. Feature i pairs with i + D / 2."""

import math
from functools import partial

import torch
from _arithmetic import rounded, tf32
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, suites

BASE = 10000.0


def inputs(H, L, D, start, values, dtype):
    return {"x": draw(values, dtype, H, L, D), "positions": torch.arange(start, start + L)}


def reference(x, positions):
    D = x.shape[-1]
    angles = positions[:, None] * BASE ** (-torch.arange(0, D, 2, dtype=x.dtype) / D)
    a, b = x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


def frequencies(x, dtype=torch.float32):
    return 1 / BASE ** (torch.arange(0, x.shape[-1], 2, dtype=dtype) / x.shape[-1])


def fused(x, positions, frequencies=frequencies, table=torch.float32):
    """With a 16-bit table and 16-bit x, each product is rounded too."""
    angles = positions[:, None] * frequencies(x)
    cos, sin, (a, b) = angles.cos().to(table), angles.sin().to(table), x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def by_exp(x):
    return torch.exp(torch.arange(0, x.shape[-1], 2) * (-math.log(BASE) / x.shape[-1]))


def interleaved(x, positions):
    halves = fused(torch.cat([x[..., ::2], x[..., 1::2]], -1), positions).chunk(2, -1)
    return torch.stack(halves, -1).flatten(-2)


SOUND = {
    "float32": fused,
    "float64_angles": partial(fused, frequencies=partial(frequencies, dtype=torch.float64)),
    "frequencies_by_exp": partial(fused, frequencies=by_exp),
    "hugging_face": lambda x, positions: fused(x, positions, table=x.dtype),
}
FAULTY = {
    "interleaved": interleaved,
    "wrong_direction": lambda x, positions: fused(x, -positions),
    "position_off_by_one": lambda x, positions: fused(x, positions + 1),
    "start_ignored": lambda x, positions: fused(x, positions - positions[0]),
    "positions_16_bit": lambda x, positions: fused(x, rounded(positions, x.dtype)),
    "frequencies_16_bit": partial(fused, frequencies=lambda x: rounded(frequencies(x), x.dtype)),
    "table_16_bit": partial(fused, table=torch.float16),
    "tf32": lambda x, positions: fused(
        x, tf32(positions), lambda x: tf32(frequencies(x))
    ),  # angles by matmul
}
CASES = [(4, 77, 80, 0, "positive"), (1, 2500, 64, 0, "normal"), (4, 16, 128, 32000, "broad")]
parameters = suites({"H,L,D,start,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(
    start_ignored=lambda vector: vector["start"] > 0,
    positions_16_bit=lambda vector: is_16_bit(vector) and vector["start"] + vector["L"] > 256,
    frequencies_16_bit=is_16_bit,
    table_16_bit=is_float32,
    tf32=is_float32,
)


def kernel(x, positions, variant):
    return (SOUND | FAULTY)[variant](x, positions)
