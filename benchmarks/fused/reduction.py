"""The mean of each of M rows of N."""

import torch
from _arithmetic import block_sum, lane_sum, padded, sequential_sum, without_tail
from _suites import DTYPES, draw, is_16_bit, is_float32, only_where, ragged, suites


def inputs(M, N, values, dtype):
    return {"x": draw(values, dtype, M, N)}


def reference(x):
    return x.mean(-1, keepdim=True)


def unmasked_tail(x):
    """The last block reads on into the next row."""
    return lane_sum(torch.cat([x, x.roll(-1, 0)[:, : -x.shape[1] % 128]], 1)) / x.shape[1]


SOUND = {
    "torch": reference,
    "lanes": lambda x: lane_sum(x) / x.shape[1],
    "atomics": lambda x: block_sum(x.float() * (1 / x.shape[1])),  # each block adds its share of the mean
    "sequential": lambda x: sequential_sum(x) / x.shape[1],  # one thread per output, as on a strided axis
}
FAULTY = {
    "dropped_tail": lambda x: lane_sum(without_tail(x, 128)) / x.shape[1],
    "unmasked_tail": unmasked_tail,
    "padded_length": lambda x: reference(padded(x, 128)),
    "last_term_dropped": lambda x: lane_sum(x[:, :-1]) / x.shape[1],
    "n_minus_1": lambda x: lane_sum(x) / (x.shape[1] - 1),
    "lost_update": lambda x: lane_sum(x[:, 128:]) / x.shape[1],  # two blocks race without an atomic
    "accumulator_16_bit": lambda x: block_sum(x, x.dtype) / x.shape[1],
    "loads_16_bit": lambda x: lane_sum(x.to(torch.float16)) / x.shape[1],
}
CASES = [(64, 200, "wide"), (9, 4100, "positive"), (4, 32000, "normal"), (2, 128000, "positive")]
parameters = suites({"M,N,values": CASES, "dtype": DTYPES}, SOUND, FAULTY)
invalidate_vector = only_where(
    dropped_tail=ragged("N", 128),
    unmasked_tail=ragged("N", 128),
    padded_length=ragged("N", 128),
    accumulator_16_bit=is_16_bit,
    loads_16_bit=is_float32,
)


def kernel(x, variant):
    return (SOUND | FAULTY)[variant](x).to(x.dtype)
