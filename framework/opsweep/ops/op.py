"""The record that describes one op.

An op is written as a torch expression in source form. The catalog therefore loads without torch, and a
repro prints the very code that ran. Only the catalog's own text is ever compiled.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from opsweep.values.source import literal

Shape = tuple[int, ...]
INPUTS = "abcdefgh"


def operand_name(variable: str) -> str:
    """The prefix of an operand's axes: `input_a` for `a`."""
    return variable if variable == "grad" else f"input_{variable}"


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    source: str
    """A torch expression over the tensors `a`, `b`, `c` and the keywords. In float64 it is the reference."""
    range: Any = (-100, 100)
    """The default inputs: one range for all, or a dict with one for each variable."""
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """The op's keyword arguments, with their defaults."""
    ulps: float = 2
    """The error budget of the worst element, in steps of the output format. 0 is for an exact op."""
    slack: str | tuple[str, ...] = ""
    """Further error that a sound kernel can have, where terms cancel or a step is ill-conditioned.

    An expression (or one an output) over the inputs, the keywords, the reference `y`, and the relative
    precision of a stored step (`eps`) and of an accumulator (`acc`).
    """
    takes: Literal["float", "integer", "any"] = "float"
    gives: Literal["value", "total", "truth", "index"] = "value"
    """Libraries differ on the dtype of a `truth`, an `index`, and a `total` of integers."""
    shapes: Callable[[Shape], tuple[Shape, ...]] | None = None
    """The shape of each input, given the first one's. None where all are alike."""
    scalar: bool = False
    """Whether a `scalar` axis can stand in for `b`."""
    family: str = ""
    forward: Op | None = None
    """For a backward op, the op that it differentiates. `source` is then the forward expression."""
    wrt: str = ""
    """For a backward op, the variables whose gradients it returns, in order."""

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The tensor arguments, in the order in which they are drawn and passed."""
        used = set(re.findall(r"(?<![\w.'\"])[a-h]\b", self.source))
        return ("grad",) * (self.forward is not None) + tuple(sorted(used))

    @cached_property
    def operands(self) -> tuple[str, ...]:
        return tuple(map(operand_name, self.variables))

    @property
    def elementwise(self) -> bool:
        return (self.forward or self).family in ("unary", "activation", "binary", "ternary", "typecast")

    def default_range(self, variable: str) -> Any:
        if variable == "grad" or not isinstance(self.range, dict):
            return (-100, 100) if variable == "grad" else self.range
        return self.range[variable]

    @cached_property
    def with_scalar(self) -> Op:
        """The form that takes the keyword `scalar` in place of the tensor `b`."""
        slack = self.slack if isinstance(self.slack, str) else self.slack[0]
        return replace(
            self,
            source=re.sub(r"\bb\b", "scalar", self.source),
            slack=re.sub(r"\bb\b", "scalar", slack),
            keywords={"scalar": 1, **self.keywords},
            scalar=False,
            forward=self.forward and self.forward.with_scalar,
            wrt=self.wrt.replace("b", ""),
        )

    def definition(self, decorator: str = "") -> str:
        """Source that defines the op as the function `op`. `decorator` goes on the forward expression."""
        keywords = [f"{name}={literal(default)}" for name, default in self.keywords.items()]
        inputs = [variable for variable in self.variables if variable != "grad"]
        signature = ", ".join([*inputs, *keywords])
        name = "forward" if self.forward else "op"
        text = f"{decorator}\ndef {name}({signature}):\n    return {self.source}\n".lstrip()
        if self.forward:
            passed = ", ".join([*inputs, *self.keywords])
            text += f"\n\ndef op(grad, {signature}):\n"
            text += "".join(f"    {each} = {each}.detach().requires_grad_()\n" for each in self.wrt)
            text += f"    return torch.autograd.grad(forward({passed}), [{', '.join(self.wrt)}], grad)\n"
        return text

    def build(self, decorator: str = "") -> Callable[..., Any]:
        """A new function from `definition`."""
        import torch

        namespace: dict[str, Any] = {"torch": torch, "F": torch.nn.functional, "__name__": __name__}
        exec(compile(self.definition(decorator), f"<op {self.name}>", "exec"), namespace)
        function: Callable[..., Any] = namespace["op"]
        return function

    @cached_property
    def function(self) -> Callable[..., Any]:
        """`function(*tensors, **keywords)` gives a tensor or several, in the tensors' own precision."""
        return self.build()


def family(name: str, *ops: Op) -> list[Op]:
    return [replace(op, family=name) for op in ops]


def backward(op: Op, name: str = "", **changes: Any) -> Op:
    """The op's backward form, through autograd. It takes `grad` first, and returns a gradient an input."""
    fields = {"ulps": 4, "slack": "", "wrt": "".join(op.variables), "takes": "float", "gives": "value"}
    return replace(op, name=name or f"{op.name}_bw", family="backward", forward=op, **fields | changes)
