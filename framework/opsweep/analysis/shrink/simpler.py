"""What makes one vector simpler than another, and which to try. Parameters are their stored JSON."""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from opsweep.analysis.parts import is_range, is_shape
from opsweep.trial.axes import THRESHOLDS
from opsweep.values import plain, show

Params = dict[str, Any]
Sizes = list[list[int]]

_KEPT = ("op", "reference", *THRESHOLDS)
"""Another value would ask another question."""
_PLAINEST_FIRST = (
    *("none", "false", "0", "1", "float32", "bfloat16", "float16", "int32", "bfloat8_b"),
    *("contiguous", "tile", "tile_layout", "dram", "dram_memory_config", "l1", "l1_memory_config", "(-1, 1)"),
)
_ALTERNATIVES = 6
_TILE, _BLOCK = 32, 16


class Simplifier:
    """`axes` has the module's own values of each axis. In the axes `counts`, whole numbers are sizes too."""

    def __init__(self, axes: Mapping[str, Sequence[Any]], counts: Collection[str] = ()) -> None:
        self._axes, self._counts = axes, counts

    def complexity(self, params: Params) -> tuple[int, ...]:
        """The one order: fewer elements, then fewer and shorter dimensions, then plainer values."""
        shapes, counts = self._sizes(params)
        return (
            sum(math.prod(max(1, size) for size in shape) for shape in shapes),
            sum(map(len, shapes)),
            sum(map(sum, shapes + counts)),
            sum(self._oddness(name, value) for name, value in params.items()),
        )

    def candidates(self, params: Params) -> Iterator[Params]:
        """The boldest first, since a try that still hangs costs a whole timeout."""
        now = self.complexity(params)
        shapes, counts = self._sizes(params)
        for tries in (
            (self._with_sizes(params, each, counts) for each in _smaller_shapes(shapes)),
            (self._with_sizes(params, shapes, each) for each in _smaller_sizes(counts)),
            self._with_other_values(params),
        ):
            yield from (each for each in tries if self.complexity(each) < now)

    def _oddness(self, name: str, value: Any) -> int:
        word = show(plain(json.dumps(value))).lower().removeprefix("ttnn.").removeprefix("torch.")
        if word in _PLAINEST_FIRST:
            return _PLAINEST_FIRST.index(word)
        values = self._axes.get(name, ())
        return len(_PLAINEST_FIRST) + (values.index(value) if value in values else len(values))

    def _with_other_values(self, params: Params) -> Iterator[Params]:
        for name in params:
            values = () if name in _KEPT else self._axes.get(name, ())
            for value in sorted(values, key=lambda each: self.complexity({name: each}))[:_ALTERNATIVES]:
                # Operands that agree may have to go on agreeing.
                yield params | {
                    other: value
                    for other in params
                    if params[other] == params[name]
                    and other not in _KEPT
                    and value in self._axes.get(other, ())
                }
                yield params | {name: value}

    def _sizes(self, params: Params) -> tuple[Sizes, Sizes]:
        found: tuple[Sizes, Sizes] = [], []

        def note(sizes: list[int], is_count: bool) -> list[int]:
            found[is_count].append(sizes)
            return sizes

        self._rebuilt(params, "", note)
        return found

    def _with_sizes(self, params: Params, shapes: Sizes, counts: Sizes) -> Params:
        sizes = iter(shapes), iter(counts)
        changed: Params = self._rebuilt(params, "", lambda _, is_count: next(sizes[is_count]))
        return changed

    def _is_count(self, path: str) -> bool:
        return any(path == axis or path.startswith((f"{axis}.", f"{axis}[")) for axis in self._counts)

    def _rebuilt(self, node: Any, path: str, change: Callable[[list[int], bool], list[int]]) -> Any:
        """A copy in which `change` has had each shape, and each count as a list of one."""
        if path in _KEPT or is_range(path) or "seed" in path:
            return node
        if is_shape(path, node):
            return change(node, False)
        if type(node) is int and node > 0 and self._is_count(path):
            return change([node], True)[0]
        if isinstance(node, list):
            return [self._rebuilt(item, f"{path}[{at}]", change) for at, item in enumerate(node)]
        if isinstance(node, dict) and "$tuple" in node:
            return {"$tuple": self._rebuilt(node["$tuple"], path, change)}
        if isinstance(node, dict) and not any(key.startswith("$") for key in node):
            return {
                key: self._rebuilt(item, f"{path}.{key}".lstrip("."), change) for key, item in node.items()
            }
        return node


def _smaller_shapes(shapes: Sizes) -> Iterator[Sizes]:
    rank = max(map(len, shapes), default=0)
    for kept in range(1, min(rank, 2) + 1):
        for most in (1, _TILE):
            yield [[min(size, most) for size in shape[-kept:]] for shape in shapes]
    for kept in range(1, rank):
        yield [shape[-kept:] for shape in shapes]
    yield from _smaller_sizes(shapes)
    for back in range(rank, 0, -1):
        yield [
            [size for at, size in enumerate(shape, -len(shape)) if at != -back] or shape for shape in shapes
        ]
    for which, shape in enumerate(shapes):
        yield [*shapes[:which], shape[1:] or shape, *shapes[which + 1 :]]


def _smaller_sizes(shapes: Sizes) -> Iterator[Sizes]:
    """Equal sizes may have to stay equal (a broadcast, a matmul), so they move together before alone."""
    places = [(which, at) for which, shape in enumerate(shapes) for at in range(-len(shape), 0)]
    for which, at in sorted(places, key=lambda place: place[1]):
        size = shapes[which][at]
        equal = [place for place in places if shapes[place[0]][place[1]] == size]
        aligned = [place for place in equal if place[1] == at]
        inner = [place for place in equal if place in ((which, at), (which + 1, -2))]
        for smaller in _below(size):
            for moved in (equal, aligned, inner, [(which, at)]):
                yield [
                    [
                        smaller if (one, back) in moved else each
                        for back, each in enumerate(shape, -len(shape))
                    ]
                    for one, shape in enumerate(shapes)
                ]


def _below(size: int) -> list[int]:
    """The smallest sizes, those that sit in a tile as this one does, and a bisection up towards it."""
    tiled = (size % _BLOCK, size % _TILE, _BLOCK, _BLOCK + 1, _TILE, _TILE + 1, size % _TILE + _TILE)
    powers = (1 << power for power in range(size.bit_length()))
    halves = (size - (size >> power) for power in range(1, size.bit_length()))
    whole = (size // 2 // _TILE * _TILE + size % _TILE, size - _TILE, size - _BLOCK, size - 2)
    return sorted({each for each in (1, 2, 3, *tiled, *powers, *halves, *whole) if 0 < each < size})
