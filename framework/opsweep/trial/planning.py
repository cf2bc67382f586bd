"""From a vector's parameters to the plan of one call."""

import math
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from opsweep.errors import InputError, Unsupported
from opsweep.formats import FORMATS
from opsweep.inputs import resolve_scalar
from opsweep.inputs.sizes import MAX_ELEMENTS
from opsweep.ops import Op
from opsweep.ops.call import Plan, Slot
from opsweep.ops.op import Shape
from opsweep.trial.axes import READERS, THRESHOLDS, is_keyword, read
from opsweep.trial.functions import find_op, own, signature


class Invalid(Unsupported):
    """The op isn't defined for these operands or arguments, on any backend."""


def plan(params: Mapping[str, Any], data_seed: int, module: ModuleType | None = None) -> Plan:
    op = find_op(params.get("op"), params, module)
    stated: dict[str, Any] = {}
    kwargs: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for axis, value in params.items():
        if axis not in READERS:
            (kwargs if is_keyword(axis, op, module) else options)[axis] = resolve_scalar(
                value, axis, data_seed
            )
        elif value is not None:
            stated[axis] = read(axis, value)
    kernel = own(module, "kernel")
    if kernel:
        # A kernel that names a keyword gets the op's default, not its own, as the reference does.
        kwargs = {
            name: value for name, value in op.keywords.items() if name in signature(kernel).named
        } | kwargs

    def of(name: str, field: str, default: Any = None) -> Any:
        return stated.get(f"{name}_{field}", stated.get(field, default))

    shapes = _shapes(op, stated, kwargs)
    slots = tuple(
        Slot(
            name=name,
            shape=shapes[name],
            dtype=of(name, "dtype", "int32" if op.takes == "integer" else "float32"),
            range=of(name, "range") or op.ranges[variable],
            layout=of(name, "layout"),
            memory_config=of(name, "memory_config"),
        )
        for variable, name in zip(op.variables, op.operands, strict=True)
    )
    _check_operands(op, slots, kwargs)
    return Plan(
        op=op,
        operands=slots,
        kwargs=kwargs,
        output_dtype=stated.get("output_dtype"),
        output_memory_config=stated.get("output_memory_config"),
        options=options,
        kernel=kernel,
        reference=own(module, "reference"),
        from_source=stated.get("reference") == "source",
        thresholds={name: stated[name] for name in THRESHOLDS if name in stated},
        env=stated.get("env", {}),
        data_seed=data_seed,
    )


def _shapes(op: Op, stated: dict[str, Any], kwargs: dict[str, Any]) -> dict[str, Shape]:
    first = stated.get("input_a_shape", stated.get("shape"))
    if first is None:
        raise InputError("the vector has no `shape`")
    inputs = [name for name in op.operands if name != "grad"]
    usual = (
        op.shapes(first, stated.get("input_b_shape"))
        if op.shapes
        else [stated.get("shape", first)] * len(inputs)
    )
    shapes = {name: stated.get(f"{name}_shape", shape) for name, shape in zip(inputs, usual, strict=False)}
    if too_large := [shape for shape in shapes.values() if math.prod(shape) > MAX_ELEMENTS]:
        raise Invalid(f"the shape {list(too_large[0])} has more than {MAX_ELEMENTS:,} elements")
    if "grad" in op.operands:
        given = stated.get("grad_shape")
        shapes["grad"] = _result_shape(op, list(shapes.values()), kwargs) if given is None else given
    return shapes


def _result_shape(op: Op, shapes: list[Shape], kwargs: dict[str, Any]) -> Shape:
    if op.forward is None or (op.elementwise and len(set(shapes)) == 1):
        return shapes[0]
    import torch

    keywords = {name: value for name, value in kwargs.items() if name in op.keywords}
    try:
        return tuple(op.forward.function(*map(torch.zeros, shapes), **keywords).shape)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        raise refusal(op, error) from None


def refusal(op: Op, error: Exception) -> Invalid:
    reason = str(error).strip().partition("\n")[0]
    return Invalid(f"{op.name} is not defined for these shapes and arguments: {reason}")


def _check_operands(op: Op, slots: tuple[Slot, ...], kwargs: dict[str, Any]) -> None:
    floats = [FORMATS[slot.dtype].is_float for slot in slots if slot.variable not in op.mask]
    if op.takes == "float" and not all(floats):
        raise Invalid(f"{op.name} takes floating-point operands")
    if op.takes == "integer" and any(floats):
        raise Invalid(f"{op.name} takes integer operands")
    moves = op.gives == "truth" or op.family in ("movement", "typecast", "custom")
    if not moves and any(slot.dtype == "bool" and slot.variable not in op.mask for slot in slots):
        raise Invalid(f"{op.name} takes numbers, not bool")
    exact = not any(floats) and op.gives != "truth" and op.family != "custom"
    if exact and (name := next((name for name in op.keywords if type(kwargs.get(name)) is float), None)):
        raise Invalid(f"{op.name} on integers takes a whole number as {name}, not {kwargs[name]}")
