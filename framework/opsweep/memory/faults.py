"""What a kernel did wrong in memory, as its tensors show it after a call."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from opsweep.formats.tensors import bits
from opsweep.memory.poison import EMPTY, NAN, poisoned
from opsweep.model import Comparison, Failure
from opsweep.model.failure import Check, Symptom


def fault(symptom: Symptom, message: str, wrong: int | None = None, size: int | None = None) -> Comparison:
    check: Check = "inputs" if symptom == "overwrote_input" else "memory"
    return Comparison(False, message, failure=Failure(symptom, check, "judging", size=size, wrong=wrong))


def counted(count: int, unit: str = "element") -> str:
    return f"{count:,} {unit}" if count == 1 else f"{count:,} {unit}s"


def differing(before: Tensor, after: Tensor) -> int:
    """How many elements have other bits. With another shape or dtype, all have."""
    if (before.shape, before.dtype) != (after.shape, after.dtype):
        return max(before.numel(), after.numel())
    left, right = bits(before).numpy(), bits(after).numpy()  # NumPy compares several times as fast
    return int(np.count_nonzero(left != right))


def overwritten(label: str, before: Tensor, after: Tensor) -> Comparison | None:
    if not (changed := differing(before, after)):
        return None
    how = f"{changed:,} of its {before.numel():,} elements changed"
    if before.shape != after.shape:
        how = f"its shape changed from {list(before.shape)} to {list(after.shape)}"
    message = f'overwrote {label}: {how}; if the kernel is meant to, add mutates = ["{label}"] to the module'
    return fault("overwrote_input", message, changed, before.numel())


def overlap(left: object, right: object) -> bool:
    """Whether both are tensors, and their spans in memory meet."""
    if not (isinstance(left, Tensor) and isinstance(right, Tensor)) or left.device != right.device:
        return False
    (start, end), (other_start, other_end) = _span(left), _span(right)
    return start < other_end and other_start < end


def _span(tensor: Tensor) -> tuple[int, int]:
    if tensor.layout is not torch.strided or not tensor.numel() or not (start := tensor.data_ptr()):
        return 0, 0
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.itemsize


def is_untouched(after: Tensor, before: Tensor) -> bool:
    """Whether a tensor that a kernel should write is as it was: under guard, a buffer is all poison."""
    return not differing(before, after) or bool(unwritten([after], [NAN]).all())


def unwritten(outputs: Sequence[Tensor], poisons: Sequence[int]) -> Tensor:
    """The elements of one output that held the poison of an empty buffer, in calls with different poisons."""
    left = torch.ones(outputs[0].shape, dtype=torch.bool)
    for output, poison in zip(outputs, poisons, strict=True):
        low, high = bits(poisoned([2], output.dtype, poison + EMPTY))  # they differ in a one-byte dtype
        left &= (bits(output) == low) | (bits(output) == high)
    return left
