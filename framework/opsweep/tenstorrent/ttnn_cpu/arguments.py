"""From an op's call to its golden function's, without losing an argument on the way.

Golden functions often name their parameters differently from the op, and swallow those that they don't
know. A swallowed argument would give the result of another call, so each one is checked for use.
"""

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

from opsweep.errors import Unsupported
from opsweep.tenstorrent.ttnn_cpu.tensors import DEVICE, tensors_in

_REQUIRED = object()


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    annotation: str
    default: Any
    position: int
    """-1 for a parameter that is only taken by name."""

    def is_default(self, value: Any) -> bool:
        comparable = type(value) is type(self.default) or type(value) in (bool, int, float)
        return value is None or (comparable and bool(value == self.default))

    def accepts(self, value: Any) -> bool:
        """Just enough of a type check to tell overloads apart."""
        kinds = [kind.strip() for kind in self.annotation.split("|")]
        if value is None:
            return "None" in kinds
        if tensors_in(value):
            return f".{type(value).__name__}" in self.annotation or any(
                kind.endswith((".Tensor", "]", "object")) for kind in kinds
            )
        return not all(kind.endswith("Tensor") or kind == "None" for kind in kinds)


@cache
def overloads(function: Any) -> list[list[Parameter]]:
    """The signatures of a C++ op, read from its bindings."""
    signatures = getattr(function, "__nb_signature__", None) or function.__call__.__nb_signature__
    return [_parameters(text, defaults) for text, _doc, defaults in signatures]


def _parameters(text: str, defaults: Any) -> list[Parameter]:
    # C++ lets a required parameter follow an optional one, so each default's index joins the annotation.
    (definition,) = ast.parse(re.sub(r" = \\=?(\d+)", r" @ \1", text) + ": ...").body
    assert isinstance(definition, ast.FunctionDef)
    positional = [
        each for each in (*definition.args.posonlyargs, *definition.args.args) if each.arg != "self"
    ]
    parameters = []
    for each in (*positional, *definition.args.kwonlyargs):
        annotation, _, index = (ast.unparse(each.annotation) if each.annotation else "object").partition(
            " @ "
        )
        position = positional.index(each) if each in positional else -1
        parameters.append(
            Parameter(each.arg, annotation, defaults[int(index)] if index else _REQUIRED, position)
        )
    return parameters


def bind(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Parameter, Any]:
    """The value of each of the op's own parameters, in the order of its signature."""
    for parameters in overloads(op.function):
        names = [each.name for each in parameters if each.position >= 0][: len(args)]
        given = dict(zip(names, args, strict=False)) | kwargs
        bound = {each: given[each.name] for each in parameters if each.name in given}
        complete = all(each in bound or each.default is not _REQUIRED for each in parameters)
        if complete and len(bound) == len(args) + len(kwargs):  # noqa: SIM102
            if all(each.accepts(value) for each, value in bound.items()):
                return {each: bound.get(each, each.default) for each in parameters}
    known = {each.name for parameters in overloads(op.function) for each in parameters}
    if strange := sorted(kwargs.keys() - known):
        raise Unsupported(f"the installed {op.__name__} takes no argument {strange[0]!r}")
    raise Unsupported(f"the arguments fit no signature of the installed {op.__name__}")


class _Used(Exception):
    pass


class _Probe:
    """Raises on any use."""

    def _used(self, *_: Any) -> NoReturn:
        raise _Used

    __getattr__ = __bool__ = __eq__ = __ne__ = __iter__ = __str__ = __repr__ = _used


@cache
def _signature(golden: Callable[..., Any]) -> tuple[set[str], int]:
    """The names that it takes, and how many arguments it must have by position or name."""
    parameters = inspect.signature(golden).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each for each in named if each.kind != each.KEYWORD_ONLY and each.default is each.empty]
    return {each.name for each in named}, len(required)


def call_golden(golden: Callable[..., Any], arguments: dict[Parameter, Any]) -> Any:
    """Arguments go by name, but by position up to the last one that the golden function names otherwise."""
    named, required = _signature(golden)
    given = {
        each: value
        for each, value in arguments.items()
        if not each.is_default(value)
        or (value is not None and each.name in named)
        or 0 <= each.position < required
    }
    leading = [each for at, each in enumerate(given) if each.position == at]
    count = max((each.position + 1 for each in leading if each.name not in named), default=0)
    args = [given.pop(each) for each in leading[:count]]
    device = {"device": DEVICE} if "device" in named else {}
    return golden(*args, **device, **{each.name: value for each, value in given.items()})


def is_used(
    call: Callable[[dict[Parameter, Any]], Any], arguments: dict[Parameter, Any], which: Parameter
) -> bool:
    try:
        call(arguments | {which: _Probe()})
    except Exception:
        return True
    return False
