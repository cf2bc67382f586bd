"""A module's own `kernel` and `reference`, and the op that a vector names."""

import inspect
from collections.abc import Callable, Collection
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

from opsweep.errors import InputError
from opsweep.ops import CATALOG, Op, get_op
from opsweep.ops.op import INPUTS, custom, operand_name


class Signature(NamedTuple):
    required: tuple[str, ...]
    """The parameters without a default that a position can fill."""
    named: frozenset[str]
    """The parameters that a keyword can fill."""
    positions: int
    any_tensors: bool
    any_keywords: bool

    def takes(self, keyword: str) -> bool:
        return self.any_keywords or keyword in self.named


@lru_cache(maxsize=256)
def signature(function: Callable[..., Any]) -> Signature:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a C++ extension's functions have none
        return Signature((), frozenset(), 0, True, True)
    kinds = {each.kind for each in parameters}
    return Signature(
        tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty),
        frozenset(p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)),
        sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters),
        inspect.Parameter.VAR_POSITIONAL in kinds,
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


def own(module: ModuleType | None, name: str) -> Callable[..., Any] | None:
    """The module's `kernel` or `reference`, if it has one."""
    function = getattr(module, name, None)
    if function is not None and not callable(function):
        raise InputError(f"`{name}` must be a function, not {function!r}")
    return function


def find_op(name: object, axes: Collection[str], module: ModuleType | None) -> Op:
    """The op of a vector with these axes. `name` is None where it has no `op` axis."""
    kernel, reference = own(module, "kernel"), own(module, "reference")
    if isinstance(name, str) and name in CATALOG:
        op = CATALOG[name]
        return op.with_scalar if op.scalar and "scalar" in axes else op
    if reference and kernel and (name is None or isinstance(name, str)):
        return custom(name or "kernel", _variables([signature(reference), signature(kernel)], axes))
    if name is None:
        raise InputError("there is no `op` axis; name an op, or define `run`, or `kernel` and `reference`")
    try:
        return get_op(name)
    except InputError as error:
        if kernel or reference:
            raise InputError(f"{error} (an op outside the catalog needs `kernel` and `reference`)") from None
        raise


def _variables(signatures: list[Signature], axes: Collection[str]) -> tuple[str, ...]:
    """The tensors of an op outside the catalog: the required parameters that no axis fills."""
    if explicit := next((each for each in signatures if not each.any_tensors), None):
        names = [name for name in explicit.required if name not in axes]
        grad = names[:1] == ["grad"]
        count = len(names) - grad
    else:
        stated = [
            each for each in ("grad", *INPUTS) if any(a.startswith(f"{operand_name(each)}_") for a in axes)
        ]
        grad = "grad" in stated
        count = 1 + max((INPUTS.index(each) for each in stated if each != "grad"), default=0)
    if not 1 <= count <= len(INPUTS):
        raise InputError(f"`reference` must take 1 to {len(INPUTS)} input tensors, not {count}")
    return ("grad",) * grad + tuple(INPUTS[:count])
