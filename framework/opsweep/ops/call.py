"""One use of an op: a `Plan` before its inputs are drawn, a `Call` after."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from opsweep.comparison import Budget
from opsweep.formats import FORMATS
from opsweep.inputs import Range
from opsweep.ops.op import STEPWISE, Op
from opsweep.ops.operand import Role, Shape

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Slot:
    """What a vector says of one operand."""

    name: str
    """The prefix of its axes: `grad`, `input_a`, `input_b` and so on."""
    label: str
    """What the module's own functions call it, or else `name`."""
    role: Role
    shape: Shape
    dtype: str
    range: Range | None
    """None for a tensor that isn't drawn from a range."""
    layout: str | None = None
    """One of a backend's `layouts`; None for its usual one."""
    memory_config: Any = None
    """As the axis gave it, for the backend to read; None for the backend's usual one."""

    @property
    def variable(self) -> str:
        """The operand's name in a repro."""
        return self.name.removeprefix("input_") if self.range else f"{self.label}_given"


@dataclass(frozen=True, kw_only=True, eq=False)
class Input(Slot):
    """An operand with its values, on the host. A backend must change neither tensor."""

    drawn: Tensor
    """Before it was stored: float32 or int64, or as the module's `inputs` made it."""
    stored: Tensor
    """As `dtype` holds it: in that torch dtype if there is one, else in float32."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    op: Op
    operands: tuple[Slot, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments of the op or `kernel` that the vector states, with drawn scalars filled in."""
    context: Mapping[str, Any] = field(default_factory=dict)
    """What a module's `inputs` took, and what it gave besides tensors. Its other functions may name these."""
    output_dtypes: str | tuple[str | None, ...] | None = None
    """As stated: one for all the outputs, or one for each."""
    output_memory_config: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    """The values of the backend's own axes."""
    kernel: Callable[..., Any] | None = None
    """The module's function, to call as `kernel(*tensors, **kwargs)` in place of the backend's op."""
    reference: Callable[..., Any] | None = None
    """The module's function, which replaces the op's own reference."""
    canonical: Callable[..., Any] | None = None
    """The module's function that makes outputs comparable where several are right."""
    mutated: tuple[int, ...] = ()
    """The places of the operands that the kernel is meant to write."""
    from_source: bool = False
    """Whether the reference sees the inputs as drawn, not as stored."""
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    """Those of `pcc`, `atol`, `rtol` and `ulp` that are stated: one for all outputs, or one for each."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Environment variables to set while the op runs. An empty value unsets one."""
    data_seed: int = 0
    poison: int | None = None
    """For `opsweep.memory.guards.Guards`, if the call is to run under them."""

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
        """The operands that the result's dtype follows."""
        return [slot for slot in self.operands if slot.role == "value"] or list(self.operands)

    @property
    def output_dtype(self) -> str | None:
        """The first output's, if it is stated."""
        return self.stated_dtype(0)

    @property
    def stated_dtypes(self) -> list[str]:
        stated = self.output_dtypes
        return [each for each in (stated if isinstance(stated, tuple) else [stated]) if each]

    def stated_dtype(self, index: int) -> str | None:
        if self.op.gives == "ranking" and index and isinstance(self.output_dtypes, str):
            return None
        dtype: str | None = _for_output(self.output_dtypes, index)
        return dtype

    def stated_thresholds(self, index: int) -> dict[str, float]:
        limits = {name: _for_output(stated, index) for name, stated in self.thresholds.items()}
        return {name: limit for name, limit in limits.items() if limit is not None}

    def gives_indices(self, index: int) -> bool:
        return self.op.gives == "index" or (self.op.gives == "ranking" and index == 1)

    @property
    def sums_gradients(self) -> bool:
        """An elementwise backward op sums the gradient of an operand that was broadcast."""
        broadcasts = len({slot.shape for slot in self.operands}) > 1
        return broadcasts and self.op.forward is not None and self.op.elementwise

    @property
    def budget(self) -> Budget:
        return STEPWISE if self.sums_gradients else self.op.budget

    def drawn_coarsely(self, slot: Slot) -> bool:
        """Those who compare a block float with its source convert a bfloat16 tensor."""
        return self.from_source and FORMATS[slot.dtype].is_block

    def widened(self, slot: Slot) -> str:
        """The torch dtype in which the reference gets an operand."""
        is_float = FORMATS[slot.dtype].is_float
        if self.op.expression is not None and not (self.reference and slot.dtype == "bool"):
            return "float64" if any(FORMATS[each.dtype].is_float for each in self.operands) else "int64"
        if is_float or (slot.range and slot.dtype != "bool"):
            return "float64" if is_float else "int64"
        return slot.dtype


def _for_output(stated: Any, index: int) -> Any:
    if isinstance(stated, tuple):
        return stated[index] if index < len(stated) else None
    return stated


@dataclass(frozen=True, kw_only=True)
class Call(Plan):
    operands: tuple[Input, ...]

    def exact_inputs(self, from_source: bool | None = None) -> list[Tensor]:
        """What the reference sees. Change none."""
        source = self.from_source if from_source is None else from_source
        return list(self._exact_drawn if source else self._exact_stored)

    @cached_property
    def _exact_drawn(self) -> list[Tensor]:
        return [each.drawn.to(FORMATS[self.widened(each)].torch_dtype) for each in self.operands]

    @cached_property
    def _exact_stored(self) -> list[Tensor]:
        return [each.stored.to(FORMATS[self.widened(each)].torch_dtype) for each in self.operands]


def as_outputs(result: Any) -> list[Any]:
    """What an op, kernel or reference returned, as a list of outputs. None is no output."""
    return [each for each in (result if isinstance(result, tuple | list) else [result]) if each is not None]
