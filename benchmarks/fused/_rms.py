"""The statistic of RMS norm, and the faults that it has wherever it is fused."""

import torch
from _arithmetic import block_sum, lane_sum, padded, sequential_sum, without_tail
from _suites import is_16_bit, only_where, ragged
from torch import Tensor

EPS = 1e-5


def scale(x: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.rsqrt(lane_sum(x * x) / x.shape[1] + EPS)


def sequential_scale(x: Tensor, dtype: torch.dtype) -> Tensor:
    """One thread for each row."""
    return torch.rsqrt(sequential_sum(x * x) / x.shape[1] + EPS)


# Each takes the rows in float32, and the kernel's dtype.
FAULTY_SCALES = {
    "epsilon_outside_root": lambda x, dtype: 1 / ((lane_sum(x * x) / x.shape[1]).sqrt() + EPS),
    "n_minus_1": lambda x, dtype: torch.rsqrt(lane_sum(x * x) / (x.shape[1] - 1) + EPS),
    "dropped_tail": lambda x, dtype: scale(without_tail(x, 512), dtype),
    "padded_length": lambda x, dtype: scale(padded(x, 512), dtype),
    "accumulator_16_bit": lambda x, dtype: torch.rsqrt(block_sum(x * x, dtype) / x.shape[1] + EPS),
}
invalidate_scale = only_where(
    dropped_tail=ragged("N", 512), padded_length=ragged("N", 512), accumulator_16_bit=is_16_bit
)
