"""What a call should give."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opsweep.errors import InputError
from opsweep.formats import FORMATS
from opsweep.ops.call import Call, Plan, as_outputs
from opsweep.trial.functions import call_by_name, signature, unwrapped
from opsweep.trial.outputs import as_real, reference_outputs
from opsweep.trial.planner import refusal


def reference(call: Call, from_source: bool | None = None) -> list[Tensor]:
    """The exact outputs: float64, integers or bool. `from_source` overrides the vector's choice."""
    try:
        return reference_function(call)(*call.exact_inputs(from_source))
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        if call.reference or "allocate" in str(error):
            raise
        raise refusal(call.op, error) from None


def reference_function(plan: Plan) -> Callable[..., list[Tensor]]:
    """It takes the exact inputs, changes none of them, and gives the list of outputs."""
    keywords, count = reference_keywords(plan), len(plan.op.operands)
    if plan.reference:
        return partial(reference_outputs, partial(plan.reference, **keywords), plan.mutated)
    return lambda *inputs: list(map(as_real, as_outputs(plan.op.function(*inputs[:count], **keywords))))


def reference_keywords(plan: Plan) -> dict[str, Any]:
    if plan.reference is None:
        return plan.op_kwargs
    takes = signature(unwrapped(plan.reference)[0])
    named = {
        name: value for name, value in {**plan.op.keywords, **plan.context}.items() if name in takes.named
    }
    stated = {name: value for name, value in plan.kwargs.items() if name not in plan.context or name in named}
    # The kernel has a copy of its own of a layer that `inputs` made.
    layers = {name: value for name, value in named.items() if isinstance(value, torch.nn.Module)}
    return named | {name: value for name, value in stated.items() if takes.takes(name)} | layers


def canonical_function(plan: Plan) -> partial[Any]:
    """The module's `canonical`. It takes the outputs and the exact inputs, and passes on what is named."""
    assert plan.canonical is not None
    takes = signature(plan.canonical)
    named = takes.named - set(takes.positional[:1])
    tensors = [slot.label if slot.label in named else None for slot in plan.operands]
    keywords = {name: value for name, value in {**plan.context, **plan.arguments}.items() if name in named}
    for name in takes.unfilled([*takes.positional[:1], *filter(None, tensors), *keywords]):
        raise InputError(f"`canonical` needs {name!r}, which is neither an axis nor a tensor of the kernel")
    return partial(call_by_name, plan.canonical, ["", *tensors], **keywords)


def readings(plan: Plan) -> list[dict[str, float]]:
    """The other ways in which a sound kernel may read a number such as 0.1: as float32, or in its dtype."""
    # A default that is slightly off changes a value slightly, but can turn a truth value over.
    keywords = {**plan.op.keywords, **plan.op_kwargs} if plan.op.gives == "truth" else plan.op_kwargs
    numbers = {name: value for name, value in keywords.items() if type(value) is float or name == "scalar"}
    dtypes = {slot.dtype for slot in plan.inputs if FORMATS[slot.dtype].kind == "float"} - {"float64"}
    found: list[dict[str, float]] = []
    for dtype in dict.fromkeys(["float32", *sorted(dtypes)] if dtypes and numbers else []):
        rounded = torch.tensor(list(numbers.values()), dtype=torch.float64).to(FORMATS[dtype].torch_dtype)
        reading = dict(zip(numbers, rounded.tolist(), strict=True))
        if reading != numbers and reading not in found and rounded.isfinite().all():
            found.append(reading)
    return found


def is_elementwise(call: Call, index: int, expected: Tensor) -> bool:
    """Whether each element of an output comes from the inputs at its place: shuffling them shuffles it."""
    if call.op.expression is not None:
        return call.op.elementwise
    order = torch.randperm(expected.numel(), generator=torch.Generator().manual_seed(0))

    def shuffled(tensor: Tensor) -> Tensor:
        return tensor.expand(expected.shape).flatten()[order].view(expected.shape)

    try:
        inputs = [shuffled(each) if each.ndim else each for each in call.exact_inputs()]
        moved = reference_function(call)(*inputs)[index].double()
        return moved.allclose(shuffled(expected).double(), rtol=1e-5, atol=0, equal_nan=True)
    except Exception:  # An input doesn't broadcast, or the reference takes only the shape that it had.
        return False
