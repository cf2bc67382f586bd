"""What an operand holds, as the `values` of `default_suites` says it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from opsweep.defaults.edges import EDGES, EVERYTHING, Domain, edge_range, usual_range
from opsweep.defaults.geometry import names_in, parse_pattern, size_of
from opsweep.errors import InputError
from opsweep.formats import FORMATS
from opsweep.inputs import nonzero, parse_range, special

_COUNTED = re.compile(r"(index|distinct|length|offsets) (\S+)(?: or (-?\d+))?")
_MASKS = {
    "mask": ["binary(0.8)", "binary(0.5)", "runs(1)", "runs(0)", "binary(1)", "binary(0)"],
    "mask with a True": ["runs(1)", "runs(1)", "binary(1)"],
    "mask with a False": ["runs(0)", "runs(0)", "binary(0)"],
    "additive mask": ["masked(0, 0)", "masked(-3, 3)", "special(0, 0, values=[-inf], share=1)"],
    "additive mask with a number": ["masked(0, 0)", "masked(-3, 3)"],
}
"""Those `with` something have it in every row."""
_WORDS = ("nonzero", *_MASKS, "int8", "index N", "index N or -100", "distinct N", "length N", "offsets N")


@dataclass(frozen=True)
class Contents:
    kind: str = "number"
    domain: Domain = EVERYTHING
    bound: str = ""
    """The size that its integers count along."""
    ignored: int | None = None
    """An index or a length that stands for none."""
    dtype: str | None = None
    """Its own, whatever the vector's is."""
    usual: Any = None
    """The range that the catalog gives it."""

    @property
    def takes_edges(self) -> bool:
        return self.kind in ("number", "nonzero") and self.dtype is None

    def range(self, dtype: str, sizes: Mapping[str, int], edge: str | None, turn: int) -> Any:
        """None if it takes nothing of the edge. An index or a mask has patterns of its own, in `turn`."""
        if self.kind in _MASKS or self.bound:
            choices = _MASKS.get(self.kind) or self._counting(size_of(self.bound, sizes))
            return choices[turn % len(choices)]
        if self.dtype and not FORMATS[self.dtype].is_float:
            return FORMATS[self.dtype].min, FORMATS[self.dtype].max + 1
        if edge is not None:
            chosen = edge_range(EDGES[edge], dtype, self.domain)
        elif self.usual is not None and self.domain == EVERYTHING:
            chosen = self.usual
        else:
            chosen = usual_range(self.dtype or dtype, self.domain)
        # A float may be divided by zero, but an integer may not.
        divides = self.usual and not FORMATS[dtype].is_float and not parse_range(self.usual).holds_zero
        return _without_zero(chosen) if chosen and (divides or self.kind == "nonzero") else chosen

    def _counting(self, count: int) -> list[Any]:
        if self.kind == "length":
            ends = [1, count] if self.ignored is None else [self.ignored, 1, count]
            return [(1, count + 1), special(1, count + 1, values=ends, share=0.5), (count, count + 1)]
        if self.kind != "index":
            return [f"{self.kind}(0, {count})"]
        count = max(count, 1)
        ranges = [(0, count), special(0, count, values=[0, count - 1], share=0.5), (0, min(count, 2))]
        if self.ignored is None:
            return ranges
        return [*ranges, special(0, count, values=[self.ignored], share=0.25)]


def _without_zero(value: Any) -> Any:
    drawn = parse_range(value)
    if drawn.bounds == (0, 0):
        return None
    if not drawn.share:
        return nonzero(value)
    others = [each for each in drawn.values or () if each]
    return special(nonzero(*drawn.args), values=others, share=drawn.share)


def read_contents(said: Any, index_dtype: str, sizes: list[str]) -> Contents:
    if said is None:
        return Contents()
    if isinstance(said, tuple | list) and len(said) == 2 and all(isinstance(each, Real) for each in said):
        if math.isnan(said[0]) or not said[0] < said[1]:
            raise InputError(f"`values` run from low to high, not from {said[0]} to {said[1]}")
        return Contents(domain=(said[0], said[1]))
    if said in ("nonzero", *_MASKS):
        return Contents(said, dtype="bool" if said.startswith("mask") else None)
    if isinstance(said, str) and said in FORMATS:
        return Contents(dtype=said)
    if not (isinstance(said, str) and (found := _COUNTED.fullmatch(said))):
        raise InputError(
            f"an operand's `values` are (low, high) or such as {', '.join(map(repr, _WORDS))}; not {said!r}"
        )
    kind, bound, ignored = found.groups()
    for name in names_in(parse_pattern(bound)[0]):
        if name not in sizes:
            raise InputError(f"{said!r} counts along {name}, which is in no operand's shape")
    return Contents(kind, bound=bound, ignored=int(ignored) if ignored else None, dtype=index_dtype)
