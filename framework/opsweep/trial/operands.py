"""The tensors of a call: drawn from its axes, or made by the module's `inputs`."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from opsweep.errors import InputError
from opsweep.formats import FORMATS, convert, get_format, is_array
from opsweep.inputs import draw as drawing
from opsweep.memory.layouts import with_repeats
from opsweep.ops.call import Call, Input, Plan, Slot
from opsweep.ops.operand import Role
from opsweep.trial.expectation import reference
from opsweep.trial.functions import Own, input_prefix, own_op, places_of, signature, taking_by_name
from opsweep.trial.outputs import given_tensors
from opsweep.trial.planner import stated_for


def draw(plan: Plan) -> Call:
    """Draw the operands in order, `grad` first."""
    if isinstance(plan, Call):
        return plan
    # What torch.manual_seed does for the CPU, without its far slower visit to every other device type.
    torch.default_generator.manual_seed(plan.data_seed)
    tensors = [
        drawing.draw(slot.shape, slot.range, FORMATS[slot.dtype], plan.drawn_coarsely(slot))
        for slot in plan.operands
        if slot.range
    ]
    return bind(plan, tensors)


def bind(plan: Plan, tensors: Sequence[Tensor]) -> Call:
    """The call on these tensors, which stand for the drawn ones. Their shapes replace the plan's.

    The buffer for a kernel's `out` may be left out, and is then made here.
    """
    if len(tensors) < len(plan.operands):
        return _with_buffer(bind(plan, [*tensors, torch.zeros(())]))
    fields = {name: getattr(plan, name) for name in Plan.__dataclass_fields__ if name != "operands"}
    pairs = zip(plan.operands, tensors, strict=True)
    return Call(**fields, operands=tuple(_input(slot, drawn) for slot, drawn in pairs))


def _input(slot: Slot, drawn: Tensor, **changes: Any) -> Input:
    fields: dict[str, Any] = vars(slot) | changes
    drawn = with_repeats(drawn) if slot.layout == "expanded" else drawn
    stored = convert(drawn, fields["dtype"])
    if drawn.requires_grad:
        stored.requires_grad_()
    fields.update(shape=tuple(drawn.shape), drawn=drawn, stored=stored)
    return Input(**fields)


def _with_buffer(call: Call) -> Call:
    """It starts as NaN, or as the largest integer, so that what the kernel leaves unwritten shows."""
    result, dtype = reference(call)[-1], call.inputs[0].dtype
    if result.dtype is torch.bool or result.is_floating_point() != FORMATS[dtype].is_float:
        dtype = "float32" if result.is_floating_point() else get_format(result.dtype).name
    form = FORMATS[call.output_dtype or dtype]
    filled = torch.full(result.shape, math.nan if form.is_float else form.max, dtype=form.torch_dtype)
    buffer = _input(call.operands[-1], filled, dtype=form.name)
    return dataclasses.replace(call, operands=(*call.operands[:-1], buffer))


def with_own_inputs(plan: Plan, own: Own, stated: Mapping[str, Any]) -> Call:
    """`plan` has no operands yet."""
    assert own.inputs is not None
    given = own.inputs(**plan.context)
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and name.isidentifier() for name in given
    ):
        raise InputError(f'`inputs` must return the tensors by name, as in {{"x": x}}, not {given!r:.60}')
    tensors = given_tensors(given)
    if not tensors:
        raise InputError("`inputs` returned no tensor")
    names, op = list(tensors), plan.op
    values = {name: value for name, value in given.items() if not is_array(value)}
    if op.expression is None:
        op = own_op(op.name, tuple(_role(each, tensors) for each in tensors.values()))
    elif len(names) < len(op.operands) or (len(names) > len(op.operands) and not own.kernel):
        raise InputError(f"{op.name} takes {len(op.operands)} tensors, but `inputs` returns {len(names)}")

    slots = []
    for at, (label, tensor) in enumerate(tensors.items()):
        prefix, role = (
            (op.prefixes[at], op.operands[at].role) if at < len(op.operands) else (input_prefix(at), "out")
        )
        if tensor.is_complex():
            raise InputError(f"`inputs` gives {label} as {tensor.dtype}; pass it through torch.view_as_real")
        stored = stated.get("dtype") if tensor.is_floating_point() else None
        slots.append(
            Slot(
                name=prefix,
                label=label,
                role=role,
                shape=(),
                dtype=stated.get(f"{prefix}_dtype") or stored or get_format(tensor.dtype).name,
                range=None,
                layout=stated_for(stated, prefix, "layout"),
                memory_config=stated_for(stated, prefix, "memory_config"),
            )
        )
    named = signature(own.kernel).named if own.kernel else ()
    kwargs = {
        **plan.kwargs,
        **{name: each for name, each in values.items() if name in named or name in op.keywords},
    }
    kwargs |= {name: deepcopy(each) for name, each in kwargs.items() if isinstance(each, torch.nn.Module)}
    context = {**plan.context, **values}
    keywords = {*kwargs, *context, *op.keywords} - set(names)
    planned = dataclasses.replace(
        plan,
        op=op,
        operands=tuple(slots),
        kwargs={name: each for name, each in kwargs.items() if name not in tensors},
        context={name: each for name, each in context.items() if name not in tensors},
        mutated=places_of(own.mutates, names),
        kernel=own.kernel and taking_by_name(own.kernel, "kernel", names, keywords),
        reference=own.reference and taking_by_name(own.reference, "reference", names, keywords),
    )
    return bind(planned, list(tensors.values()))


def _role(tensor: Tensor, tensors: Mapping[str, Tensor]) -> Role:
    if tensor.dtype is torch.bool:
        return "mask"
    beside_floats = any(each.is_floating_point() for each in tensors.values())
    return "index" if beside_floats and not tensor.is_floating_point() else "value"
