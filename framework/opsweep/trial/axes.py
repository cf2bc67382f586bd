"""The well-known axes: how each value is read, and the check of a whole suite."""

import re
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from opsweep.backends import backend_names, get_backend
from opsweep.errors import InputError, unknown
from opsweep.formats import get_format
from opsweep.inputs import parse_range, parse_shape, resolve_scalar
from opsweep.inputs.notation import number
from opsweep.ops import Op
from opsweep.ops.call import LAYOUTS
from opsweep.ops.op import INPUTS, operand_name
from opsweep.tenstorrent.tensix import parse_memory_config
from opsweep.trial.functions import find_op, own, signature

THRESHOLDS = ("pcc", "atol", "rtol", "ulp")


def _choice(what: str, value: Any, choices: tuple[str, ...]) -> str:
    name = str(value).rpartition(".")[2].strip().lower().removesuffix("_layout")
    if name not in choices:
        raise unknown(what, value, choices)
    return name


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
    for name in value:
        if not re.fullmatch(r"TT\w*|ARCH_NAME|WH_ARCH_YAML", name):
            raise InputError(f"a vector may set only TT*, ARCH_NAME and WH_ARCH_YAML, not {name!r}")
    return value


def _memory_config(value: Any) -> Any:
    """Names and dicts are checked here. Any other value is a library's own, for its backend to read."""
    if isinstance(value, str | dict):
        parse_memory_config(value)
    return value


_OF_OPERAND: dict[str, Callable[[Any], Any]] = {
    "shape": parse_shape,
    "dtype": lambda value: get_format(value).name,
    "layout": lambda value: _choice("layout", value, LAYOUTS),
    "range": parse_range,
    "memory_config": _memory_config,
}
_OPERAND_OF = {
    f"{name}_{field}": name for name in map(operand_name, ("grad", *INPUTS)) for field in _OF_OPERAND
}
READERS: dict[str, Callable[[Any], Any]] = {
    **_OF_OPERAND,
    **{axis: _OF_OPERAND[axis.removeprefix(f"{name}_")] for axis, name in _OPERAND_OF.items()},
    "output_dtype": _OF_OPERAND["dtype"],
    "output_memory_config": _OF_OPERAND["memory_config"],
    "reference": lambda value: _choice("reference", value, ("stored", "source")),
    **dict.fromkeys(THRESHOLDS, _threshold),
    "pcc": _pcc,
    "env": _environment,
    "op": lambda value: value,
}
"""What each well-known axis makes of a value. None leaves any of them unstated."""


def read(axis: str, value: Any) -> Any:
    try:
        return None if value is None else READERS[axis](value)
    except InputError as error:
        raise InputError(f"axis {axis!r}: {error}") from None


@cache
def backend_axes() -> dict[str, tuple[Any, ...]]:
    """The axes of every backend, since a suite is generated before its backend is chosen."""
    axes: dict[str, tuple[Any, ...]] = {}
    for name in backend_names():
        try:
            axes.update(get_backend(name).axes)
        except ImportError:
            continue
    return axes


def is_keyword(axis: str, op: Op, module: ModuleType | None) -> bool:
    """Whether an axis that isn't well known is the op's; if not, it is a backend's. Raises for neither."""
    if axis in op.keywords:
        return True
    functions = [signature(each) for name in ("kernel", "reference") if (each := own(module, name))]
    named = {name for each in functions for name in each.named - set(each.required[: len(op.variables)])}
    if axis in named:
        return True
    if axis in backend_axes():
        return False
    if op.family == "custom" and any(each.any_keywords for each in functions):
        return True
    prefixed = [each for each, name in _OPERAND_OF.items() if name in op.operands]
    known = [*op.keywords, *named, *backend_axes(), *(READERS.keys() - _OPERAND_OF), *prefixed]
    error = unknown("axis", axis, [*known, *["scalar"] * op.scalar], f"for the op {op.name}")
    if "did you mean" in str(error):
        raise error
    raise InputError(f"{error}, which takes {', '.join([*op.keywords, *named]) or 'no keyword argument'}")


def check_axes(axes: dict[str, list[Any]], module: ModuleType | None = None) -> None:
    """Raise `InputError` for what is wrong with a suite's axes, before any vector is made of them."""
    others = [axis for axis in axes if axis not in READERS]
    if "op" not in axes and (near := [axis for axis in others if axis.lower().rstrip("s") == "op"]):
        raise unknown("axis", near[0], ["op"])
    ops = list(dict.fromkeys(find_op(name, axes, module) for name in axes.get("op", [None])))
    for axis, values in axes.items():
        if axis in READERS:
            for value in values:
                read(axis, value)
        elif all([is_keyword(axis, op, module) for op in ops]):  # noqa: C419
            for value in values:
                resolve_scalar(value, axis, 0)
        elif wrong := [value for value in values if value not in backend_axes()[axis]]:
            raise InputError(f"axis {axis!r} takes {list(backend_axes()[axis])}, not {wrong[0]!r}")
        if axis in _OPERAND_OF and not any(_OPERAND_OF[axis] in op.operands for op in ops):
            operands = ", ".join(ops[0].operands)
            raise InputError(f"axis {axis!r} names no operand of {ops[0].name}, which takes {operands}")
    if not any(None not in axes.get(axis, [None]) for axis in ("shape", "input_a_shape")):
        raise InputError('there is no `shape` axis; add one, such as "shape": [[32, 32]]')
    for op in ops:
        _check_functions(op, others, module)


def _check_functions(op: Op, others: list[str], module: ModuleType | None) -> None:
    for name in ("kernel", "reference"):
        if (function := own(module, name)) is None:
            continue
        takes = signature(function)
        if takes.positions < len(op.variables) and not takes.any_tensors:
            count = f"{takes.positions} tensor{'s' * (takes.positions != 1)}"
            raise InputError(f"`{name}` takes {count}, but {op.name} has {len(op.variables)}")
        unfilled = [
            each for each in takes.required[len(op.variables) :] if each not in {*others, *op.keywords}
        ]
        if unfilled:
            raise InputError(
                f"`{name}` needs {unfilled[0]!r}, which is neither an axis nor one of the "
                f"{len(op.variables)} tensors of {op.name}"
            )
        # The kernel gets every keyword. The reference gets all but those that only tune the kernel.
        wanted = (
            [axis for axis in others if is_keyword(axis, op, module)] if name == "kernel" else op.keywords
        )
        if missed := [axis for axis in others if axis in wanted and not takes.takes(axis)]:
            raise InputError(f"`{name}` doesn't take {missed[0]!r}, which the suite gives {op.name}")
