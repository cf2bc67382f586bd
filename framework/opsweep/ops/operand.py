"""What an op declares of each tensor that it takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from opsweep.inputs import Range, parse_range

Shape = tuple[int, ...]
Role = Literal["value", "index", "mask", "grad", "out"]
"""Only a `value` has a gradient and a say in the result's dtype. `out` is a buffer for the result."""
Takes = Literal["float", "integer", "number", "any"]
"""A `number` is anything but bool."""


@dataclass(frozen=True)
class Operand:
    prefix: str
    """Starts the names of its own axes, as in `input_a_dtype`."""
    range: Any = (-100, 100)
    """What it is drawn from unless a vector says otherwise."""
    takes: Takes = "float"
    role: Role = "value"
    shape: Callable[..., Shape] | None = None
    """Its usual shape, from those of the operands before it. None for the `shape` axis."""
    domain: tuple[int, int] | None = None
    """The values outside which the op is undefined, and not just NaN."""

    def __call__(self, range: Any = None, **changes: Any) -> Operand:
        return replace(self, range=range or self.range, **changes)

    @cached_property
    def sampler(self) -> Range:
        return parse_range(self.range)


INPUTS = tuple(Operand(f"input_{letter}") for letter in "abcdefgh")
A, B, C = INPUTS[:3]
GRAD = Operand("grad", role="grad")


def numbers(*operands: Operand) -> list[Operand]:
    return [each(takes="number") for each in operands]


def integers(*operands: Operand) -> list[Operand]:
    return [each(takes="integer") for each in operands]


def anything(*operands: Operand) -> list[Operand]:
    return [each(takes="any") for each in operands]
