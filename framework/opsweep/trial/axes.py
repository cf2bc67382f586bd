"""The well-known axes: how each value is read, and the check of a whole suite."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import cache, partial
from types import ModuleType
from typing import Any

from opsweep.backends import installed_backends
from opsweep.errors import InputError, unknown
from opsweep.formats import get_format
from opsweep.inputs import parse_range, parse_shape, resolve_scalar
from opsweep.inputs.notation import number
from opsweep.ops import Op
from opsweep.ops.operand import GRAD, INPUTS
from opsweep.trial.functions import OUT, Own, find_op, labels, own_parts, places_of, signature, wants_out

THRESHOLDS = ("pcc", "atol", "rtol", "ulp")


def _choice(what: str, value: Any, choices: Collection[str]) -> str:
    name = str(value).rpartition(".")[2].strip().lower().removesuffix("_layout")
    if name not in choices:
        raise unknown(what, value, choices)
    return name


def _for_each_output(reader: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(None if each is None else reader(each) for each in value)
    return reader(value)


def _threshold(value: Any) -> float:
    if not number(value, "a threshold", finite=False) >= 0:
        raise InputError(f"a threshold can't be {value}")
    return float(value)


def _pcc(value: Any) -> float:
    if not -1 <= number(value, "a PCC") <= 1:
        raise InputError(f"a PCC lies from -1 to 1, not at {value}")
    return float(value)


def _environment(value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or not all(isinstance(each, str) for each in (*value, *value.values())):
        raise InputError(f"it maps the names of environment variables to strings, and is not {value!r}")
    # A vector may come from someone else's store, so it must not set the likes of LD_PRELOAD.
    allowed = list(dict.fromkeys(name for backend in installed_backends() for name in backend.variables))
    for name in value:
        if not any(re.fullmatch(each.replace("*", r"\w*"), name) for each in allowed):
            raise InputError(f"a vector may set only {', '.join(allowed)}, not {name!r}")
    return value


def _memory_config(value: Any) -> Any:
    for backend in installed_backends():
        backend.check_memory_config(value)
    return value


@cache
def _layouts() -> frozenset[str]:
    return frozenset(name for backend in installed_backends() for name in backend.layouts)


@cache
def backend_axes() -> dict[str, Any]:
    """The axes of every backend, since a suite is generated before its backend is chosen."""
    return {name: values for backend in installed_backends() for name, values in backend.axes.items()}


_OF_OPERAND: dict[str, Callable[[Any], Any]] = {
    "shape": parse_shape,
    "dtype": lambda value: get_format(value).name,
    "layout": lambda value: _choice("layout", value, _layouts()),
    "range": parse_range,
    "memory_config": _memory_config,
}
_OPERAND_OF = {f"{each.prefix}_{field}": each.prefix for each in (GRAD, *INPUTS) for field in _OF_OPERAND}
_OF_RESULT: dict[str, Callable[[Any], Any]] = {
    "output_dtype": partial(_for_each_output, _OF_OPERAND["dtype"]),
    "output_memory_config": _memory_config,
    "reference": lambda value: _choice("reference", value, ("stored", "source")),
    **dict.fromkeys(THRESHOLDS, partial(_for_each_output, _threshold)),
    "pcc": partial(_for_each_output, _pcc),
    "env": _environment,
    "op": lambda value: value,
}
READERS: dict[str, Callable[[Any], Any]] = {
    **_OF_OPERAND,
    **{axis: _OF_OPERAND[axis.removeprefix(f"{name}_")] for axis, name in _OPERAND_OF.items()},
    **_OF_RESULT,
}
"""What each well-known axis makes of a value. None leaves any of them unstated."""


def read(axis: str, value: Any) -> Any:
    return None if value is None else _naming(axis, READERS[axis], value)


def _naming(axis: str, reader: Callable[[Any], Any], value: Any) -> Any:
    try:
        return reader(value)
    except InputError as error:
        raise InputError(f"axis {axis!r}: {error}") from None


def taken_by_inputs(axes: Collection[str], own: Own) -> list[str]:
    """The axes that the module's `inputs` gets. Those of operands then mean only what it makes of them."""
    if own.inputs is None:
        return []
    takes = signature(own.inputs)
    return [axis for axis in axes if axis in takes.named or (takes.any_keywords and axis not in _OF_RESULT)]


def is_read(axis: str, taken: Collection[str]) -> bool:
    return axis in _OF_RESULT or (axis in READERS and axis not in taken)


def with_usual_prefixes(axes: dict[str, Any], op: Op, own: Own) -> dict[str, Any]:
    """`input_b_dtype` for `mask_dtype`, where the module's functions call the second operand `mask`."""
    if not own.signatures or own.inputs:
        return axes
    pairs = zip(labels(op, axes, own), op.prefixes, strict=True)
    usual = {f"{label}_{field}": f"{prefix}_{field}" for label, prefix in pairs for field in _OF_OPERAND}
    kept = {axis for axis in axes if axis in READERS or axis in op.keywords or own.names(axis)}
    renamed = {axis if axis in kept else usual.get(axis, axis): value for axis, value in axes.items()}
    if len(renamed) < len(axes):
        twice = next(axis for axis in axes if axis not in kept and usual.get(axis) in axes)
        raise InputError(f"the axes {twice!r} and {usual[twice]!r} say the same; keep one")
    return renamed


def is_keyword(axis: str, op: Op, own: Own) -> bool:
    """Whether an axis that isn't well known is the op's; if not, it is a backend's. Raises for neither."""
    if axis in op.keywords:
        return True
    # An op outside the catalog has for its tensors whatever parameters the axes leave.
    tensors = len(op.operands) if op.expression else 0
    named = {name for each in own.signatures for name in each.named - set(each.required[:tensors])}
    if axis in named or (own.inputs and own.names(axis)):
        return True
    if axis in backend_axes():
        return False
    if op.expression is None and any(each.any_keywords for each in own.signatures):
        return True
    named -= {name for each in own.signatures for name in each.required[: len(op.operands)]}
    named |= signature(own.inputs).named if own.inputs else set()
    prefixed = [each for each, name in _OPERAND_OF.items() if name in op.prefixes]
    known = [*op.keywords, *named, *backend_axes(), *(READERS.keys() - _OPERAND_OF), *prefixed]
    error = unknown("axis", axis, [*known, "scalar"] if op.scalar else known, f"for the op {op.name}")
    if "did you mean" in str(error):
        raise error
    raise InputError(
        f"{error}, which takes {', '.join([*op.keywords, *sorted(named)]) or 'no keyword argument'}"
    )


def check_axes(axes: dict[str, list[Any]], module: ModuleType | None = None) -> None:
    """Raise `InputError` for what is wrong with a suite's axes, before any vector is made of them."""
    own = own_parts(module)
    if "op" not in axes and (near := [axis for axis in axes if axis.lower().rstrip("s") == "op"]):
        raise unknown("axis", near[0], ["op"])
    ops = list(dict.fromkeys(find_op(name, axes, own) for name in axes.get("op", [None])))
    axes, taken = with_usual_prefixes(axes, ops[0], own), taken_by_inputs(axes, own)
    others = [axis for axis in axes if axis not in READERS and axis not in taken]
    for axis, values in axes.items():
        if is_read(axis, taken):
            for value in values:
                read(axis, value)
        elif axis in taken or all([is_keyword(axis, op, own) for op in ops]):  # noqa: C419
            for value in values:
                resolve_scalar(value, axis, 0)
        else:
            _check_backend_axis(axis, [value for value in values if value is not None])
    if own.inputs:
        _check_inputs(axes, taken, signature(own.inputs).unfilled(axes))
    else:
        _check_operands(axes, ops)
    for op in ops:
        _check_functions(op, axes, others, own)


def _check_backend_axis(axis: str, values: list[Any]) -> None:
    takes = backend_axes()[axis]
    for value in values:
        if callable(takes):
            _naming(axis, takes, value)
        elif value not in takes:
            raise InputError(f"axis {axis!r} takes {list(takes)}, not {value!r}")


def _check_inputs(axes: Collection[str], taken: list[str], unfilled: list[str]) -> None:
    if unfilled:
        raise InputError(f"`inputs` needs {unfilled[0]!r}, which is no axis of the suite")
    for axis in axes:
        if is_read(axis, taken) and axis.endswith(("shape", "range")):
            raise InputError(
                f"`inputs` makes the tensors but doesn't take {axis!r}, so that axis does nothing"
            )


def _check_operands(axes: dict[str, list[Any]], ops: list[Op]) -> None:
    for axis in axes:
        if axis in _OPERAND_OF and not any(_OPERAND_OF[axis] in op.prefixes for op in ops):
            operands = ", ".join(ops[0].prefixes)
            raise InputError(f"axis {axis!r} names no operand of {ops[0].name}, which takes {operands}")
    if not any(None not in axes.get(axis, [None]) for axis in ("shape", "input_a_shape")):
        raise InputError('there is no `shape` axis; add one, such as "shape": [[32, 32]], or define `inputs`')


def _check_functions(op: Op, axes: Collection[str], others: list[str], own: Own) -> None:
    buffers = [OUT] if wants_out(op, axes, own) else []
    if not own.inputs:
        places_of(own.mutates, [*labels(op, axes, own), *buffers], op.prefixes)
    for name, function in (("kernel", own.kernel), ("reference", own.reference)):
        if function is None:
            continue
        takes, count = signature(function), len(op.operands)
        if not own.inputs and len(takes.positional) < count and not takes.any_tensors:
            tensors = "1 tensor" if len(takes.positional) == 1 else f"{len(takes.positional)} tensors"
            raise InputError(f"`{name}` takes {tensors}, but {op.name} has {count}")
        required = [each for each in takes.required if each not in buffers or name != "kernel"]
        unfilled = [each for each in required if each not in {*others, *op.keywords}][count:]
        if unfilled and not own.inputs:
            raise InputError(
                f"`{name}` needs {unfilled[0]!r}, which is neither an axis nor one of the "
                f"{count} tensors of {op.name}"
            )
        # The reference would keep its default, and then agree with a kernel that ignores the axis.
        defaults = takes.named - {*takes.required, *axes} if name == "reference" else ()
        for axis in (each for each in others if not takes.takes(each)):
            for near in get_close_matches(axis, defaults, 1, 0.75):
                raise InputError(f"`reference` takes {near!r}, but the axis is {axis!r}; give both one name")
        # The kernel gets every keyword. The reference gets all but those that only tune the kernel.
        wanted = [axis for axis in others if is_keyword(axis, op, own)] if name == "kernel" else op.keywords
        if missed := [axis for axis in others if axis in wanted and not takes.takes(axis)]:
            raise InputError(f"`{name}` doesn't take {missed[0]!r}, which the suite gives {op.name}")
