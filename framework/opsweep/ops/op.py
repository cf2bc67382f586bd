"""The record that describes one op.

An op is written as a torch expression in source form. The catalog therefore loads without torch, and a
repro prints the very code that ran. Only the catalog's own text is ever compiled.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Literal

from opsweep.comparison import EXACT, Budget
from opsweep.inputs import Range, parse_range
from opsweep.values.source import literal

Shape = tuple[int, ...]
INPUTS = "abcdefgh"
CHAINED = Budget(inner=3)
"""For a kernel that takes several steps in float32."""
SERIES = Budget(inner=8)
"""For a special function that sums a long series in float32."""
STEPWISE = Budget(overall=0.3, inner=1.5, stepwise=True)
"""For an op that is usually built from others, with each step stored."""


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
    budget: Budget = field(default_factory=Budget)
    noise: str | tuple[str, ...] = ""
    """The error that rounding inside a sound kernel causes, where terms cancel or a step is ill-conditioned.

    An expression (or one an output) over the tensors, the keywords, the reference `y`, and the relative
    precision of a stored step (`eps`) and of the arithmetic inside a kernel (`acc`). `tiny` is what a
    step can lose when it underflows.
    """
    takes: Literal["float", "integer", "any"] = "float"
    gives: Literal["value", "total", "truth", "index"] = "value"
    """Libraries differ on the dtype of a `truth`, an `index`, and a `total` of integers."""
    shapes: Callable[[Shape, Shape | None], tuple[Shape, ...]] | None = None
    """The shape of each input, given the first one's and the second's if stated. None where all are alike."""
    scalar: bool = False
    """Whether a `scalar` axis can stand in for `b`."""
    mask: tuple[str, ...] = ()
    """The variables that only select, and so have neither a gradient nor a say in the result's dtype."""
    family: str = ""
    forward: Op | None = None
    """For a backward op, the op that it differentiates. `source` is then the forward expression."""
    wrt: str = ""
    """For a backward op, the variables whose gradients it returns, in order."""

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The tensor arguments, in the order in which they are drawn and passed."""
        used = set(re.findall(r"(?<![\w.'\"])[a-h]\b", self.source))
        return ("grad",) * (self.forward is not None or "(grad," in self.source) + tuple(sorted(used))

    @cached_property
    def operands(self) -> tuple[str, ...]:
        return tuple(map(operand_name, self.variables))

    @property
    def elementwise(self) -> bool:
        return (self.forward or self).family in ("unary", "activation", "binary", "ternary", "typecast")

    def default_range(self, variable: str) -> Any:
        if variable == "grad":
            return (-100, 100)
        return self.range[variable] if isinstance(self.range, dict) else self.range

    @cached_property
    def ranges(self) -> dict[str, Range]:
        return {variable: parse_range(self.default_range(variable)) for variable in self.variables}

    @cached_property
    def with_scalar(self) -> Op:
        """The form that takes the keyword `scalar` in place of the tensor `b`."""
        noise = self.noise if isinstance(self.noise, str) else self.noise[0]
        return replace(
            self,
            source=re.sub(r"\bb\b", "scalar", self.source),
            noise=re.sub(r"\bb\b", "scalar", noise),
            keywords={"scalar": 1, **self.keywords},
            scalar=False,
            forward=self.forward and self.forward.with_scalar,
            wrt=self.wrt.replace("b", ""),
        )

    @property
    def prefix(self) -> str:
        """Starts the name of each function that the op defines, so that a repro can hold several ops."""
        return (
            "custom_"
            if self.family == "custom"
            else self.name + "_scalar" * ("scalar" in self.keywords) + "_"
        )

    def definition(self, decorator: str = "", prefix: str = "") -> str:
        """Source for the function `prefix + op`. `decorator` goes on the forward expression."""
        keywords = [f"{name}={literal(default)}" for name, default in self.keywords.items()]
        inputs = [variable for variable in self.variables if variable != "grad"]
        signature = ", ".join([*inputs, *keywords])
        name = "forward" if self.forward else "op"
        text = f"{decorator}\ndef {prefix}{name}({signature}):\n    return {self.source}\n".lstrip()
        if self.forward:
            passed = ", ".join([*inputs, *self.keywords])
            text += f"\n\ndef {prefix}op(grad, {signature}):\n"
            text += "".join(f"    {each} = {each}.detach().requires_grad_()\n" for each in self.wrt)
            text += (
                f"    return torch.autograd.grad({prefix}forward({passed}), [{', '.join(self.wrt)}], grad)\n"
            )
        return text

    def build(self, decorator: str = "") -> Callable[..., Any]:
        """A new function from `definition`."""
        return self._compile(self.definition(decorator), "op")

    def _compile(self, source: str, name: str) -> Callable[..., Any]:
        import torch

        namespace: dict[str, Any] = {"torch": torch, "F": torch.nn.functional, "__name__": __name__}
        exec(compile(source, f"<op {self.name}>", "exec"), namespace)
        function: Callable[..., Any] = namespace[name]
        return function

    def noise_definition(self, prefix: str = "") -> str:
        """Source for the function `prefix + noise`, given the reference `y` of output number `index`."""
        keywords = [f"{name}={literal(default)}" for name, default in self.keywords.items()]
        signature = ", ".join(["index", "y", "eps", "acc", "tiny", *self.variables, *keywords])
        if isinstance(self.noise, str):
            return f"def {prefix}noise({signature}):\n    return {self.noise or 0}\n"
        branches = (
            f"    if index == {index}:\n        return {each}\n" for index, each in enumerate(self.noise)
        )
        return f"def {prefix}noise({signature}):\n{''.join(branches)}"

    @cached_property
    def noise_function(self) -> Callable[..., Any]:
        return self._compile(self.noise_definition(), "noise")

    @cached_property
    def function(self) -> Callable[..., Any]:
        """`function(*tensors, **keywords)` gives a tensor or several, in the tensors' own precision."""
        return self.build()


def family(name: str, *ops: Op) -> list[Op]:
    return [replace(op, family=name) for op in ops]


def backward(op: Op, name: str = "", **changes: Any) -> Op:
    """The op's backward form, through autograd. It takes `grad` first, and returns a gradient an input."""
    if op.elementwise and changes.get("budget") is not EXACT:
        # The derivative can underflow before `grad` scales it up again.
        noise, underflow = changes.get("noise", ""), "2 * tiny * (1 + grad.abs())"
        added = tuple(
            f"abs({each}) + {underflow}" if each else underflow
            for each in ([noise] if isinstance(noise, str) else noise)
        )
        changes["noise"] = added[0] if isinstance(noise, str) else added
    fields: dict[str, Any] = {
        "budget": STEPWISE,
        "noise": "",
        "wrt": "".join(each for each in op.variables if each not in op.mask),
        "takes": "float",
        "gives": "value",
    }
    return replace(op, name=name or f"{op.name}_bw", family="backward", forward=op, **fields | changes)


# Nothing is known of such an op's terms, so they are taken to be as large as a typical result.
_TYPICAL = "(2 * eps + 16 * acc) * y.abs().nanmedian().nan_to_num(0, 0)"


@cache
def custom(name: str, variables: tuple[str, ...]) -> Op:
    """An op outside the catalog, which a module's `reference` defines."""
    return Op(
        name,
        f"reference({', '.join(variables)})",
        budget=STEPWISE,
        noise=_TYPICAL,
        takes="any",
        family="custom",
    )
