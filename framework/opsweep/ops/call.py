"""One use of an op: a `Plan` before its inputs are drawn, a `Call` after."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from opsweep.inputs import Range
from opsweep.ops.op import Op, Shape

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
    data_seed: int = 0

    @property
    def arguments(self) -> dict[str, Any]:
        """Every keyword argument of the op, defaults included."""
        return {**self.op.keywords, **self.kwargs}


@dataclass(frozen=True, kw_only=True)
class Call(Plan):
    operands: tuple[Operand, ...]


def as_outputs(result: Any) -> list[Any]:
    """What an op, kernel or reference returned, as a list of outputs."""
    return list(result) if isinstance(result, tuple | list) else [result]
