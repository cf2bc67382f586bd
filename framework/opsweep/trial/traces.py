"""What a call's results show of the memory that its kernel read, left unwritten or handed out again."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsweep.backends import Execution
from opsweep.errors import InputError
from opsweep.formats.tensors import bits, copies
from opsweep.memory.faults import counted, differing, fault, overlap, unwritten
from opsweep.memory.poison import CLEAN, NAN
from opsweep.model import Comparison, Outcome
from opsweep.ops.call import Call, as_outputs
from opsweep.trial.expectation import reference, reference_keywords
from opsweep.trial.outputs import as_real


class Earlier(NamedTuple):
    execution: Execution
    """It keeps the call's buffers alive, so that the next ones lie elsewhere."""
    results: list[Tensor]
    """Their `snapshot`."""


def _results(call: Call, execution: Execution) -> list[Tensor]:
    returned = list(map(as_real, execution.outputs))
    written = [execution.inputs[at] for at in call.mutated]
    return returned + [each for each in written if not _overlap([each], returned)]


def snapshot(call: Call, execution: Execution) -> list[Tensor]:
    """Copies of its results, bit for bit: a plain copy would turn the poison in a `bool` into True."""
    return [bits(each).clone().view(each.dtype) for each in _results(call, execution)]


def changes(call: Call, execution: Execution, before: Sequence[Tensor]) -> int:
    """How many elements of its results differ from those. Malformed ones count as one."""
    try:
        return sum(differing(*pair) for pair in zip(before, _results(call, execution), strict=True))
    except (InputError, RuntimeError, ValueError):
        return 1


def may_show_poison(outcome: Outcome, execution: Execution, poison: int) -> bool:
    """A wrong result may have left a device unfit, so a kernel is called again only on a sign of poison."""
    tensors = [each for each in (*execution.outputs, *execution.inputs.values()) if isinstance(each, Tensor)]
    if outcome.failure is None:
        masks = [each for each in tensors if each.dtype is torch.bool]
        return any(bool((as_real(each).view(torch.uint8) > 1).any()) for each in masks)
    if outcome.failure.symptom not in ("inaccurate", "non_finite", "all_zero"):
        return False
    holds_nan = all(each.is_floating_point() and each.itemsize > 1 for each in tensors)
    return poison != NAN or bool(outcome.failure.non_finite) or not holds_nan


def followed_poison(
    call: Call, execution: Execution, poison: int, execute: Callable[[int], Execution]
) -> Comparison | None:
    """Whether the result follows the poison, which only calls with another can tell."""
    results = snapshot(call, execution)
    clean = snapshot(call, execute(CLEAN))
    moved = [differing(*pair) for pair in zip(results, clean, strict=True)]
    left = [int(unwritten(pair, (poison, CLEAN)).sum()) for pair in zip(results, clean, strict=True)]
    # A result that varies by itself would also move.
    steady = any(moved) and not any(
        changes(call, execute(again), results if again == poison else clean)
        for again in ([] if left == moved else [poison, poison, CLEAN])
    )
    for at, result in enumerate(results):
        what = "its output" if len(results) == 1 else f"output {at}"
        if left[at] and (left[at] == moved[at] or not steady):
            message = f"left {counted(left[at])} unwritten, of {result.numel():,} in {what}"
            return fault("unwritten", message, left[at], result.numel())
    if not steady:
        return None
    message = (
        f"read outside its inputs, or from a buffer that it had not written: {counted(sum(moved))} "
        "of its result followed what lay there"
    )
    return fault("stray_read", message, sum(moved), sum(each.numel() for each in results))


def reused_result(call: Call, execution: Execution, earlier: Sequence[Earlier]) -> Comparison | None:
    if any(_overlap(execution.outputs, each.execution.outputs) for each in earlier):
        if _overlap(reference(call), reference(call)):
            return None
        return fault("reused_result", "returned the memory of its earlier result")
    if changed := sum(changes(call, *each) for each in earlier):
        return fault("reused_result", f"overwrote {counted(changed)} of its earlier result", changed)
    return None


def aliased_input(call: Call, execution: Execution) -> Comparison | None:
    outputs = [each if isinstance(each, Tensor) else as_real(each) for each in execution.outputs]
    for at, given in execution.held.items() if call.kernel else ():
        if at not in call.mutated and _overlap(outputs, [given]) and not _gives_view(call, at):
            message = (
                f"returned the memory of {call.operands[at].label}, where the reference makes a new tensor"
            )
            return fault("aliased_input", message)
    return None


def _gives_view(call: Call, at: int) -> bool:
    """Whether the reference does, in float64 or in the kernel's dtypes, in which a cast may be no copy."""
    for tensors in map(copies, (call.exact_inputs(), [each.stored for each in call.operands])):
        taken = tensors if call.reference else tensors[: len(call.op.operands)]
        with suppress(Exception):  # It need not take the kernel's dtypes.
            returned = as_outputs((call.reference or call.op.function)(*taken, **reference_keywords(call)))
            if _overlap(list(map(as_real, returned)), [tensors[at]]):
                return True
    return False


def _overlap(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    return any(overlap(left, right) for left in ours for right in theirs)
