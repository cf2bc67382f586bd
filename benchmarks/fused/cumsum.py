"""Running sums along M rows of N."""

import itertools
from functools import partial

import torch
import torch.nn.functional as F
from _arithmetic import padded, rounded, tf32, without_tail
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(M, N, values, dtype):
    return {"x": draw(values, dtype, M, N)}


def reference(x):
    return x.cumsum(-1)


def log_step(x):
    x = x.float()
    for level in range((x.shape[-1] - 1).bit_length()):
        x = x + F.pad(x[..., : -(2**level)], (2**level, 0))
    return x


def chunked(x, carried=lambda carry, block: carry + block[:, -1:]):
    carry, out = 0, []
    for block in log_step(padded(x, 128).unflatten(1, (-1, 128))).unbind(1):
        out.append(carry + block)
        carry = carried(carry, block)
    return torch.cat(out, 1)[:, : x.shape[1]]


SOUND = {
    "torch": reference,
    "sequential": lambda x: torch.stack(list(itertools.accumulate(x.float().unbind(1))), 1),
    "log_step": log_step,
    "chunked": chunked,
}
FAULTY = {
    "exclusive": lambda x: chunked(x) - x,
    "lost_carry": partial(chunked, carried=lambda carry, block: 0),
    "carry_from_one_block": partial(chunked, carried=lambda carry, block: block[:, -1:]),
    "carry_off_by_one": partial(chunked, carried=lambda carry, block: carry + block[:, -2:-1]),
    "dropped_tail": lambda x: chunked(without_tail(x, 128)),
    "carry_16_bit": lambda x: chunked(x, lambda carry, block: rounded(carry + block[:, -1:], x.dtype)),
    "tf32": lambda x: chunked(tf32(x)),  # a block's scan as a product with a triangle of ones
}
CASES = [(16, 1024, "narrow"), (7, 4100, "positive"), (2, 32000, "normal")]
parameters = suites({"M,N,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(dropped_tail=ragged("N", 128), carry_16_bit=is_16_bit, tf32=is_float32)


def kernel(x, variant):
    return (SOUND | FAULTY)[variant](x).to(x.dtype)
