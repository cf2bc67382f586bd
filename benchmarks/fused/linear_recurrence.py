"""h[t] = gate[t] * h[t - 1] + x[t], for T steps of D channels, with gates between `low` and 1."""

from functools import partial

import torch
import torch.nn.functional as F
from _arithmetic import rounded
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(T, D, low, values, dtype):
    return {"gate": torch.empty(T, D).uniform_(low, 1).to(dtype), "x": draw(values, dtype, T, D)}


def reference(gate, x):
    h, out = 0, []
    for g, step in zip(gate, x, strict=True):
        h = g * h + step
        out.append(h)
    return torch.stack(out)


def log_step(gate, x):
    gate, x = gate.float(), x.float()
    for level in range((len(x) - 1).bit_length()):
        shift = (0, 0, 2**level, -(2**level))
        gate, x = gate * F.pad(gate, shift, value=1), x + gate * F.pad(x, shift)
    return x


def chunked(gate, x, decay=lambda gate: gate.cumprod(0), carried=lambda h: h[-1]):
    carry, out = 0, []
    for g, block in zip(gate.float().split(64), x.split(64), strict=True):
        out.append(log_step(g, block) + decay(g) * carry)
        carry = carried(out[-1])
    return torch.cat(out)


SOUND = {
    "sequential": lambda gate, x: reference(gate.float(), x.float()),
    "log_step": log_step,
    "chunked": chunked,
    "chunked_in_logs": partial(chunked, decay=lambda gate: gate.log2().cumsum(0).exp2()),
}
FAULTY = {
    "lost_carry": partial(chunked, carried=lambda h: 0),
    "carry_off_by_one": partial(chunked, carried=lambda h: h[-2]),
    "carry_not_decayed": partial(chunked, decay=torch.ones_like),
    "decay_off_by_one": partial(chunked, decay=lambda gate: gate.cumprod(0) / gate),
    "previous_gate": lambda gate, x: chunked(gate.roll(1, 0), x),
    "dropped_tail": lambda gate, x: F.pad(chunked(gate, x)[: len(x) // 64 * 64], (0, 0, 0, len(x) % 64)),
    "state_16_bit": reference,
    "carry_16_bit": partial(chunked, carried=lambda h: rounded(h[-1], torch.bfloat16)),
}
CASES = [(256, 64, 0.0, "normal"), (1000, 24, 0.99, "positive"), (2048, 8, 0.9, "broad")]
parameters = suites({"T,D,low,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(dropped_tail=ragged("T", 64), state_16_bit=is_16_bit, carry_16_bit=is_float32)


def kernel(gate, x, variant):
    return (SOUND | FAULTY)[variant](gate, x).to(x.dtype)
