"""From a vector's parameters to the plan of one call."""

from collections.abc import Mapping
from functools import partial
from types import ModuleType
from typing import Any

from opsweep.errors import InputError, Unsupported
from opsweep.formats import FORMATS
from opsweep.inputs import resolve_scalar
from opsweep.ops import Op
from opsweep.ops.call import Plan, Slot
from opsweep.ops.deferred import torch
from opsweep.ops.operand import Operand, Shape
from opsweep.trial.axes import THRESHOLDS, is_keyword, is_read, read, taken_by_inputs, with_usual_prefixes
from opsweep.trial.footprint import check_footprint
from opsweep.trial.functions import (
    OUT,
    Own,
    call_by_name,
    find_op,
    labels,
    own_parts,
    past_keywords,
    places_of,
    signature,
    wants_out,
)


class Invalid(Unsupported):
    """The op isn't defined for these operands or arguments, on any backend."""


def plan(params: Mapping[str, Any], data_seed: int, module: ModuleType | None = None) -> Plan:
    """Where the module has `inputs`, this calls it, and the plan is a `Call` already."""
    own = own_parts(module)
    op = find_op(params.get("op"), params, own)
    params, taken = with_usual_prefixes(dict(params), op, own), taken_by_inputs(params, own)
    stated = {
        axis: read(axis, value)
        for axis, value in params.items()
        if value is not None and is_read(axis, taken)
    }
    context = {axis: resolve_scalar(params[axis], axis, data_seed) for axis in taken}
    # A kernel that names a keyword gets the op's default, not its own, as the reference does.
    named = signature(own.kernel).named if own.kernel else ()
    kwargs = {name: value for name, value in op.keywords.items() if name in named}
    kwargs |= {name: value for name, value in context.items() if name in named or name in op.keywords}
    options: dict[str, Any] = {}
    for axis, value in params.items():
        if not is_read(axis, taken) and axis not in taken:
            (kwargs if is_keyword(axis, op, own) else options)[axis] = resolve_scalar(value, axis, data_seed)
    fields: dict[str, Any] = {
        "op": op,
        "kwargs": kwargs,
        "context": context,
        "output_dtypes": stated.get("output_dtype"),
        "output_memory_config": stated.get("output_memory_config"),
        "options": {axis: value for axis, value in options.items() if value is not None},
        "kernel": own.kernel,
        "reference": own.reference,
        "canonical": own.canonical,
        "from_source": stated.get("reference") == "source",
        "thresholds": {name: stated[name] for name in THRESHOLDS if name in stated},
        "env": stated.get("env", {}),
        "data_seed": data_seed,
    }
    if own.inputs:
        from opsweep.trial.operands import with_own_inputs

        planned: Plan = with_own_inputs(Plan(operands=(), **fields), own, stated)
        made = [slot.shape for slot in planned.operands if slot.role != "grad"]
        check_footprint(planned.op, made, planned.kwargs)
    else:
        planned = Plan(**fields | _drawn_operands(op, params, stated, kwargs, own))
    _check_operands(planned)
    return planned


def stated_for(stated: Mapping[str, Any], prefix: str, field: str, default: Any = None) -> Any:
    return stated.get(f"{prefix}_{field}", stated.get(field, default))


def _drawn_operands(
    op: Op, axes: Mapping[str, Any], stated: dict[str, Any], kwargs: dict[str, Any], own: Own
) -> dict[str, Any]:
    """The fields of a plan whose operands are drawn from its axes."""
    names, shapes = labels(op, axes, own), _shapes(op, stated, kwargs)
    usual_dtype = "int32" if op.takes == "integer" else "float32"

    def slot(operand: Operand, label: str) -> Slot:
        of = partial(stated_for, stated, operand.prefix)
        dtype = of("dtype", usual_dtype)
        return Slot(
            name=operand.prefix,
            label=label,
            role="mask" if dtype == "bool" and op.expression is None else operand.role,
            shape=shapes[operand.prefix],
            dtype=dtype,
            range=of("range", operand.sampler),
            layout=of("layout"),
            memory_config=of("memory_config"),
        )

    slots = tuple(map(slot, op.operands, names))
    if own.kernel is None or not wants_out(op, axes, own):
        return {
            "operands": slots,
            "mutated": places_of(own.mutates, names, op.prefixes),
            "kernel": own.kernel and past_keywords(own.kernel, len(slots), kwargs),
            "reference": own.reference and past_keywords(own.reference, len(slots), kwargs),
        }
    # Its shape and dtype are the result's, which `draw` finds out.
    buffer = Slot(name=OUT, label=OUT, role="out", shape=(), dtype=slots[0].dtype, range=None)
    passed = [name if name in signature(own.kernel).named else "" for name in names]
    return {
        "operands": (*slots, buffer),
        "mutated": places_of([*own.mutates, OUT], [*names, OUT], op.prefixes),
        "kernel": partial(call_by_name, own.kernel, [*passed, OUT]),
        "reference": own.reference and partial(call_by_name, own.reference, [*("" for _ in names), None]),
    }


def _shapes(op: Op, stated: dict[str, Any], kwargs: dict[str, Any]) -> dict[str, Shape]:
    first = stated.get("input_a_shape", stated.get("shape"))
    if first is None:
        raise InputError("the vector has no `shape`")
    shapes: dict[str, Shape] = {}
    for operand in (each for each in op.operands if each.role != "grad"):
        usual = operand.shape(*shapes.values()) if operand.shape else stated.get("shape", first)
        shapes[operand.prefix] = stated.get(f"{operand.prefix}_shape", usual)
    check_footprint(op, list(shapes.values()), kwargs)
    if "grad" in op.prefixes:
        given = stated.get("grad_shape")
        shapes["grad"] = _result_shape(op, list(shapes.values()), kwargs) if given is None else given
    return shapes


def _result_shape(op: Op, shapes: list[Shape], kwargs: dict[str, Any]) -> Shape:
    if op.forward is None or (op.elementwise and len(set(shapes)) == 1):
        return shapes[0]
    keywords = {name: value for name, value in kwargs.items() if name in op.keywords}
    try:
        return tuple(op.forward.function(*map(torch.zeros, shapes), **keywords).shape)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        raise refusal(op, error) from None


def refusal(op: Op, error: Exception) -> Invalid:
    reason = str(error).strip().partition("\n")[0]
    return Invalid(f"{op.name} is not defined for these shapes and arguments: {reason}")


def _check_operands(plan: Plan) -> None:
    op = plan.op
    for operand, slot in zip(op.operands, plan.operands, strict=False):
        is_float = FORMATS[slot.dtype].is_float
        if operand.takes == "float" and not is_float:
            raise Invalid(f"{op.name} takes floating-point operands")
        if operand.takes == "integer" and is_float:
            raise Invalid(f"{op.name} takes integer operands")
        if operand.takes != "any" and slot.dtype == "bool":
            raise Invalid(f"{op.name} takes numbers, not bool")
    if op.gives != "truth" and not any(FORMATS[slot.dtype].is_float for slot in plan.inputs):
        for name, value in plan.op_kwargs.items():
            if type(value) is float:
                raise Invalid(f"{op.name} on integers takes a whole number as {name}, not {value}")
