"""The record that describes one op."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

from opsweep.comparison import Budget
from opsweep.ops.deferred import torch
from opsweep.ops.operand import GRAD, Operand, Takes

CHAINED = Budget(inner=3)
"""For a kernel that takes several steps in float32."""
SERIES = Budget(inner=8)
"""For a special function that sums a long series in float32."""
STORED = Budget(inner=0.5, stepwise=True)
"""For an op whose steps, as its reference has them, may each be stored."""
STEPWISE = Budget(overall=0.3, inner=1.5, stepwise=True)
"""The same, with room for a few more: for an op that libraries build from others in several ways."""

Gives = Literal["value", "first", "cast", "total", "truth", "index", "ranking"]
"""The dtype rule of the result.

A `value` is as the library promotes its operands, and `first` as the first of them. A `cast` is in the
`output_dtype`. Libraries differ on a `truth`, an `index`, and a `total` of integers. A `ranking` is values
and then their indices, which a kernel may leave out.
"""


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    expression: Callable[..., Any] | None
    """The op on torch, and in float64 its reference. Its parameters with defaults are the op's keywords.

    A backward op has its forward op's. None for an op outside the catalog, which a module defines.
    """
    operands: Sequence[Operand]
    """In the order in which they are drawn and passed."""
    budget: Budget = field(default_factory=Budget)
    gives: Gives = "value"
    scalar: bool = False
    """Whether a `scalar` axis can stand in for the second input."""
    elementwise: bool = False
    """Each element of a result comes from the operands' elements at its place, and operands broadcast."""
    shapes: str = ""
    """How the operands' shapes relate, as `default_suites` writes them. By default they are equal."""
    family: str = ""
    """A heading in lists of ops."""
    forward: Op | None = None
    """For a backward op, the op that it differentiates."""
    is_scalar_form: bool = False

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """The op's keyword arguments, with their defaults."""
        parameters = inspect.signature(self.expression).parameters.values() if self.expression else ()
        own = {each.name: each.default for each in parameters if each.default is not each.empty}
        return {"scalar": 1, **own} if self.is_scalar_form else own

    @property
    def takes(self) -> Takes:
        return next(each.takes for each in self.operands if each.role == "value")

    @property
    def broadcasts(self) -> bool:
        return self.elementwise or (self.forward or self).name == "matmul"

    @cached_property
    def prefixes(self) -> tuple[str, ...]:
        return tuple(each.prefix for each in self.operands)

    @cached_property
    def with_scalar(self) -> Op:
        """The form that takes the keyword `scalar` in place of its last tensor."""
        forward = self.forward and self.forward.with_scalar
        return replace(self, operands=self.operands[:-1], scalar=False, forward=forward, is_scalar_form=True)

    def build(self, wrap: Callable[[Any], Any] = lambda expression: expression) -> Callable[..., Any]:
        """The op as `function(*tensors, **keywords)`. `wrap` goes around the forward expression."""
        if self.forward:
            varied = [at for at, each in enumerate(self.forward.operands) if each.role == "value"]
            return partial(_gradients, self.forward.build(wrap), varied)
        return partial(_on_scalar, wrap(self.expression)) if self.is_scalar_form else wrap(self.expression)

    @cached_property
    def function(self) -> Callable[..., Any]:
        """It gives a tensor or several, in the tensors' own precision."""
        return self.build()


def _on_scalar(expression: Callable[..., Any], a: Any, scalar: Any = 1, **keywords: Any) -> Any:
    return expression(a, scalar, **keywords)


def _gradients(
    forward: Callable[..., Any], varied: list[int], grad: Any, *inputs: Any, **keywords: Any
) -> Any:
    tensors = [each.detach().requires_grad_() if at in varied else each for at, each in enumerate(inputs)]
    return torch.autograd.grad(forward(*tensors, **keywords), [tensors[at] for at in varied], grad)


def family(name: str, *ops: Op, **shared: Any) -> list[Op]:
    return [replace(op, family=name, **shared) for op in ops]


def backward(op: Op, name: str = "", budget: Budget = STEPWISE, ranges: Sequence[Any] = ()) -> Op:
    """The op's backward form, through autograd. It takes `grad` first, and gives each value's gradient."""
    inputs = [each(takes="float") if each.role == "value" else each for each in op.operands]
    if ranges:
        inputs = [each(range) for each, range in zip(inputs, ranges, strict=True)]
    changes: dict[str, Any] = {"budget": budget, "gives": "value", "family": "backward", "forward": op}
    return replace(op, name=name or f"{op.name}_bw", operands=[GRAD, *inputs], **changes)
