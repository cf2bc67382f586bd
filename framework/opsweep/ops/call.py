"""One use of an op: a `Plan` before its inputs are drawn, a `Call` after."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from keyword import iskeyword
from typing import TYPE_CHECKING, Any

from opsweep.comparison import Budget
from opsweep.formats import FORMATS
from opsweep.inputs import Range
from opsweep.ops.op import STEPWISE, Op, Shape
from opsweep.values.source import literal

if TYPE_CHECKING:
    from torch import Tensor

LAYOUTS = ("contiguous", "strided", "transposed", "row_major", "tile")


@dataclass(frozen=True, kw_only=True)
class Slot:
    """What the axes say of one operand."""

    name: str
    """`grad`, `input_a`, `input_b`, ..."""
    shape: Shape
    dtype: str
    range: Range
    layout: str | None = None
    """One of `LAYOUTS`; None for the backend's usual one."""
    memory_config: Any = None
    """As the axis gave it, for the backend to read; None for the backend's usual one."""

    @property
    def variable(self) -> str:
        """The operand's name in an op's source and in a repro."""
        return self.name.removeprefix("input_")


@dataclass(frozen=True, kw_only=True, eq=False)
class Operand(Slot):
    """An operand with its values, on the host. A backend must change neither tensor."""

    drawn: Tensor
    """float32, or int64 for an integer dtype."""
    stored: Tensor
    """As `dtype` holds it: in that torch dtype if there is one, else in float32."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    op: Op
    operands: tuple[Slot, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments that the vector states, with drawn scalars filled in."""
    output_dtype: str | None = None
    output_memory_config: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The values of the backend's own axes, such as `bfp8_pack_precise`."""
    kernel: Callable[..., Any] | None = None
    """The module's function, to call as `kernel(*tensors, **kwargs)` in place of the backend's op."""
    reference: Callable[..., Any] | None = None
    """The module's function, which replaces the op's own reference."""
    from_source: bool = False
    """Whether the reference sees the inputs as drawn, not as stored."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """Those of `pcc`, `atol`, `rtol` and `ulp` that the vector states."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Environment variables to set while the op runs. An empty value unsets one."""
    data_seed: int = 0

    @property
    def arguments(self) -> dict[str, Any]:
        """Every keyword argument of the op, defaults included."""
        return {**self.op.keywords, **self.kwargs}

    @property
    def op_kwargs(self) -> dict[str, Any]:
        """`kwargs` without those that only the module's own functions take."""
        return {name: value for name, value in self.kwargs.items() if name in self.op.keywords}

    @property
    def inputs(self) -> list[Slot]:
        """The operands that the result's dtype follows: all but `grad` and masks."""
        return [slot for slot in self.operands if slot.variable not in ("grad", *self.op.mask)]

    @property
    def sums_gradients(self) -> bool:
        """An elementwise backward op sums the gradient of an operand that was broadcast."""
        broadcasts = len({slot.shape for slot in self.operands}) > 1
        return broadcasts and self.op.forward is not None and self.op.elementwise

    @property
    def budget(self) -> Budget:
        return STEPWISE if self.sums_gradients else self.op.budget

    def drawn_coarsely(self, slot: Slot) -> bool:
        """Those who compare a block float with its source hand `ttnn.from_torch` a bfloat16 tensor."""
        return self.from_source and FORMATS[slot.dtype].is_block

    @property
    def on_integers(self) -> bool:
        return not any(FORMATS[slot.dtype].is_float for slot in self.operands)


@dataclass(frozen=True, kw_only=True)
class Call(Plan):
    operands: tuple[Operand, ...]

    def exact_inputs(self, from_source: bool | None = None) -> list[Tensor]:
        """What the reference sees: float64, or int64 where the op works on integers alone. Change none."""
        source = self.from_source if from_source is None else from_source
        return list(self._exact_drawn if source else self._exact_stored)

    @cached_property
    def _exact_drawn(self) -> list[Tensor]:
        return [self._widened(each.drawn) for each in self.operands]

    @cached_property
    def _exact_stored(self) -> list[Tensor]:
        return [self._widened(each.stored) for each in self.operands]

    def _widened(self, tensor: Tensor) -> Tensor:
        whole = not tensor.is_floating_point() if self.op.family == "custom" else self.on_integers
        return tensor.long() if whole else tensor.double()


def as_outputs(result: Any) -> list[Any]:
    """What an op, kernel or reference returned, as a list of outputs."""
    return list(result) if isinstance(result, tuple | list) else [result]


def call_arguments(arguments: list[str], keywords: Mapping[str, Any]) -> list[str]:
    """Source for each argument of a call. A keyword that is no plain name stays text."""
    return arguments + [
        f"{name}={literal(value)}"
        if name.isidentifier() and not iskeyword(name)
        else f"**{literal({name: value})}"
        for name, value in keywords.items()
    ]


def call_source(function: str, arguments: list[str], keywords: Mapping[str, Any]) -> str:
    return f"{function}({', '.join(call_arguments(arguments, keywords))})"
