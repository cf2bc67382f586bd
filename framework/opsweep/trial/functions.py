"""A module's own functions, what they take, and the op that a vector names."""

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache, partial
from types import ModuleType
from typing import Any, NamedTuple

from opsweep.comparison import Budget
from opsweep.errors import InputError, unknown
from opsweep.ops import CATALOG, Op, get_op
from opsweep.ops.operand import GRAD, INPUTS, Operand, Role

OWN_BUDGET = Budget(inner=4)
"""For an op outside the catalog. Its last step may be a special function, a few ULP off in float32."""
OUT = "out"


class Signature(NamedTuple):
    required: tuple[str, ...]
    """The parameters without a default."""
    positional: tuple[str, ...]
    named: frozenset[str]
    """The parameters that a keyword can fill."""
    any_tensors: bool
    any_keywords: bool

    def takes(self, keyword: str) -> bool:
        return self.any_keywords or keyword in self.named

    def unfilled(self, keywords: Collection[str]) -> list[str]:
        """The required parameters that are left for tensors."""
        return [name for name in self.required if name not in keywords]


@lru_cache(maxsize=256)
def signature(function: Callable[..., Any]) -> Signature:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a C++ extension's functions have none
        return Signature((), (), frozenset(), True, True)
    kinds = {each.kind for each in parameters}
    single = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return Signature(
        tuple(p.name for p in single if p.default is p.empty),
        tuple(p.name for p in single if p.kind != p.KEYWORD_ONLY),
        frozenset(p.name for p in single if p.kind != p.POSITIONAL_ONLY),
        inspect.Parameter.VAR_POSITIONAL in kinds,
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


class Own(NamedTuple):
    """What a module without `run` may define."""

    kernel: Callable[..., Any] | None
    reference: Callable[..., Any] | None
    inputs: Callable[..., Any] | None
    canonical: Callable[..., Any] | None
    mutates: Sequence[str]

    @property
    def signatures(self) -> list[Signature]:
        return [signature(each) for each in (self.reference, self.kernel) if each]

    def names(self, parameter: str) -> bool:
        return any(parameter in each.named for each in self.signatures)


def own_parts(module: ModuleType | None) -> Own:
    # A module may well keep data under these two names.
    optional = [
        each if callable(each := getattr(module, name, None)) else None for name in ("inputs", "canonical")
    ]
    own = Own(
        getattr(module, "kernel", None),
        getattr(module, "reference", None),
        optional[0],
        optional[1],
        getattr(module, "mutates", ()),
    )
    if not isinstance(own.mutates, list | tuple) or not all(isinstance(each, str) for each in own.mutates):
        raise InputError(f'`mutates` must be a list of names, such as ["x"], not {own.mutates!r:.60}')
    if own.mutates and not own.kernel:
        raise InputError("`mutates` names what `kernel` writes, but there is no `kernel`")
    return own


def find_op(name: object, axes: Collection[str], own: Own) -> Op:
    """The op of a vector with these axes. `name` is None where it has no `op` axis.

    An op outside the catalog has no operands yet if the module's `inputs` makes them.
    """
    if isinstance(name, str) and name in CATALOG:
        op = CATALOG[name]
        return op.with_scalar if op.scalar and "scalar" in axes else op
    if own.reference and own.kernel and (name is None or isinstance(name, str)):
        return own_op(name or "kernel", () if own.inputs else _roles(own, axes))
    if name is None:
        raise InputError("there is no `op` axis; name an op, or define `run`, or `kernel` and `reference`")
    try:
        return get_op(name)
    except InputError as error:
        if own.kernel or own.reference:
            raise InputError(f"{error} (an op outside the catalog needs `kernel` and `reference`)") from None
        raise


@cache
def own_op(name: str, roles: tuple[Role, ...]) -> Op:
    first = [GRAD(takes="any")] if roles[:1] == ("grad",) else []
    rest = [Operand(input_prefix(at), takes="any", role=role) for at, role in enumerate(roles[len(first) :])]
    return Op(name, None, [*first, *rest], OWN_BUDGET)


def input_prefix(place: int) -> str:
    return INPUTS[place].prefix if place < len(INPUTS) else f"input_{place + 1}"


def _roles(own: Own, axes: Collection[str]) -> tuple[Role, ...]:
    """The tensors of an op outside the catalog are the required parameters that no axis fills."""
    if explicit := next((each for each in own.signatures if not each.any_tensors), None):
        names = explicit.unfilled(axes)
        grad = names[:1] == ["grad"]
        count = len(names) - grad
        # A parameter with a default, such as `bias=None`, is one too if an axis gives it a shape.
        while count < len([name for name in explicit.positional if name not in axes]) - grad:
            if f"{input_prefix(count)}_shape" not in axes:
                break
            count += 1
    else:
        grad = any(axis.startswith("grad_") for axis in axes)
        stated = [at for at, each in enumerate(INPUTS) if any(a.startswith(f"{each.prefix}_") for a in axes)]
        count = 1 + max(stated, default=0)
    if not 1 <= count <= len(INPUTS):
        raise InputError(
            f"`reference` must take 1 to {len(INPUTS)} input tensors, not {count}; `inputs` can make more"
        )
    values: list[Role] = ["value" for _ in range(count)]
    return ("grad", *values) if grad else tuple(values)


def wants_out(op: Op, axes: Collection[str], own: Own) -> bool:
    """Whether the kernel takes a buffer for its result, beside the op's operands."""
    if own.kernel is None or own.inputs or OUT in axes:
        return False
    takes = signature(own.kernel)
    others = [name for name in takes.unfilled([*axes, *op.keywords]) if name != OUT]
    asked = OUT in takes.required or (OUT in own.mutates and takes.takes(OUT))
    return asked and (len(others) >= len(op.operands) or takes.any_tensors)


def labels(op: Op, axes: Collection[str], own: Own) -> list[str]:
    """What the module's functions call each operand, the kernel's word first."""
    skipped = [*axes, *op.keywords, OUT] if wants_out(op, axes, own) else [*axes, *op.keywords]
    for takes in reversed(own.signatures):
        names = [name for name in takes.positional if name not in skipped]
        if len(names) >= len(op.operands):
            return names[: len(op.operands)]
    return list(op.prefixes)


def places_of(mutates: Sequence[str], *namings: Sequence[str]) -> tuple[int, ...]:
    places = {name: at for names in reversed(namings) for at, name in enumerate(names)}
    for name in mutates:
        if name not in places:
            raise unknown("tensor", name, namings[0], "in `mutates`")
    return tuple(dict.fromkeys(places[name] for name in mutates))


def call_by_name(function: Callable[..., Any], names: Any, /, *tensors: Any, **keywords: Any) -> Any:
    """Passes each tensor under its name: by position if that is empty, and not at all if it is None."""
    pairs = list(zip(names, tensors, strict=True))
    named = {name: tensor for name, tensor in pairs if name}
    return function(*(tensor for name, tensor in pairs if name == ""), **named, **keywords)


def taking_by_name(
    function: Callable[..., Any], role: str, tensors: list[str], keywords: Collection[str]
) -> Any:
    """The function, taking the tensors in the order of `inputs` though it has another or takes fewer."""
    takes = signature(function)
    needed = takes.unfilled(keywords)
    if list(takes.positional[: len(tensors)]) == tensors and set(needed) <= set(tensors):
        return function
    if set(needed) <= set(tensors) & takes.named and takes.named & set(tensors):
        return partial(call_by_name, function, [name if takes.takes(name) else None for name in tensors])
    # Names that only partly agree may be a misspelling, and would then swap two tensors unnoticed.
    misplaced = [name for name, at in zip(needed, tensors, strict=False) if name in tensors and name != at]
    if not misplaced and (len(needed) == len(tensors) or (takes.any_tensors and len(needed) < len(tensors))):
        return function
    missing = next((name for name in needed if name not in tensors), None)
    if missing is None:
        raise InputError(f"`{role}` can't take the tensors that `inputs` returns: {', '.join(tensors)}")
    raise InputError(
        f"`{role}` needs {missing!r}, which is neither an axis nor in what `inputs` returns: "
        + ", ".join(tensors)
    )


def unwrapped(function: Callable[..., Any]) -> tuple[Callable[..., Any], list[str | None] | None]:
    """The module's function, and the names by which it gets the tensors if not by position."""
    if isinstance(function, partial) and function.func is call_by_name:
        return function.args[0], function.args[1]
    return function, None


def past_keywords(function: Callable[..., Any], count: int, keywords: Collection[str]) -> Callable[..., Any]:
    """The function, taking `count` tensors first though a keyword stands among them, as `dim` often does."""
    takes = signature(function)
    names = [name for name in takes.positional if name not in keywords][:count]
    if list(takes.positional[:count]) == names or len(names) < count:
        return function
    return partial(call_by_name, function, names)
