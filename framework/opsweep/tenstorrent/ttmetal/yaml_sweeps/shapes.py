"""A test's `shape` section: the sizes that it draws, and the shapes that each `method` makes of them."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from random import Random
from typing import Any

from opsweep.errors import InputError
from opsweep.tenstorrent.ttmetal.yaml_sweeps.config import Shapes, missing

Shape = list[int]
_Method = Callable[[Shape, Shapes, Random], list[Shape]]


def _broadcast(rows: bool, columns: bool) -> _Method:
    def method(sizes: Shape, section: Shapes, _random: Random) -> list[Shape]:
        batch = [1] * len(sizes[:-2]) if section.bcast_batch else sizes[:-2]
        return [sizes, [*batch, 1 if rows else sizes[-2], 1 if columns else sizes[-1]]]

    return method


def _any_broadcast(sizes: Shape, _section: Shapes, random: Random) -> list[Shape]:
    return [sizes, sizes[:-2] + random.choice([[1, 1], [sizes[-2], 1], [1, sizes[-1]]])]


def _concat(sizes: Shape, _section: Shapes, random: Random) -> list[Shape]:
    dim = random.randrange(4)
    return [sizes[:4], [sizes[at + 4 * (at == dim)] for at in range(4)]]


def _concat_backward(sizes: Shape, _section: Shapes, random: Random) -> list[Shape]:
    dim = random.randrange(len(sizes))
    return [[size * (1 + (at == dim)) for at, size in enumerate(sizes)], sizes, sizes]


def _any_product(sizes: Shape, _section: Shapes, random: Random) -> list[Shape]:
    if len(sizes) == 2:
        return [[1, sizes[0]], sizes]
    batch = sizes[:-3]
    choices = [batch, *([1] * rank for rank in range(len(batch), -1, -1))]
    return [sizes[:-1], (random.choice(choices) if batch else []) + sizes[-2:]]


def _normed(tensors: int, weights: int) -> _Method:
    """Weights are `[1, 1, 1, width]` in tt-metal. The catalog takes the same values as `[width]`."""
    return lambda sizes, _section, _random: [sizes] * tensors + [sizes[-1:]] * weights


METHODS: dict[str, _Method] = {
    "default": lambda sizes, section, _random: [sizes] * section.num_shapes,
    "bcast_h": _broadcast(True, False),
    "bcast_w": _broadcast(False, True),
    "bcast_hw": _broadcast(True, True),
    "tt_nn-bcast": _any_broadcast,
    "matmul": lambda sizes, _section, _random: [sizes[:-1], sizes[:-3] + sizes[-2:]],
    "ttnn-matmul": _any_product,
    "concat": _concat,
    "concat_bw": _concat_backward,
    "layernorm": _normed(1, 2),
    "rmsnorm": _normed(1, 2),
    "ttnn-layernorm": _normed(1, 2),
    "ttnn-layernorm_noweights": _normed(1, 0),
    "ttnn-rmsnorm": _normed(1, 1),
}


class Sampler:
    """The input shapes of a test, drawn in the order in which tt-metal draws them."""

    def __init__(self, section: Shapes, random: Random) -> None:
        if section.method not in METHODS:
            raise missing("shape method", section.method, METHODS)
        self._section, self._random = section, random
        self.made = 0
        """The samples so far. The caller counts them, as one shape may give several."""
        self._axes = [] if section.shape_list is not None else _axes(section)
        self._ranks = section.num_dims or [len(self._axes)]
        if self._axes and max(self._ranks) > len(self._axes):
            raise InputError(f"num-dims has {max(self._ranks)}, but start-shape has {len(self._axes)} sizes")

    @property
    def count(self) -> int:
        if self._section.shape_list is not None:
            return len(self._section.shape_list)
        if self._section.num_samples != "all":
            return self._section.num_samples
        return sum(math.prod(map(len, self._steps(rank))) for rank in self._ranks)

    def _steps(self, rank: int) -> list[range]:
        return [range(low, high + step, step) for low, high, step in self._axes[:rank]]

    def __iter__(self) -> Iterator[list[Shape]]:
        section = self._section
        if section.shape_list is not None:
            yield from section.shape_list
        elif section.num_samples == "all":
            for rank in self._ranks:
                yield from (self._inputs(list(sizes)) for sizes in product(*self._steps(rank)))
        else:
            while self.made < section.num_samples:
                for rank in self._ranks:
                    yield self._inputs([self._size(*axis) for axis in self._axes[-rank:]])

    def _size(self, low: int, high: int, step: int) -> int:
        return low + (self._random.randint(low, high) - low) // step * step

    def _inputs(self, sizes: Shape) -> list[Shape]:
        try:
            return METHODS[self._section.method](sizes, self._section, self._random)
        except IndexError:
            raise InputError(
                f"the shape method {self._section.method} needs more sizes than {sizes}"
            ) from None


def _axes(section: Shapes) -> list[tuple[int, int, int]]:
    """The least size, the greatest and the step, for each size that is drawn."""
    start, end = (_sizes(each, section.method) for each in (section.start_shape, section.end_shape))
    steps = [section.interval] * len(start) if isinstance(section.interval, int) else section.interval
    if not start or not len(start) == len(end) == len(steps):
        raise InputError(
            f"start-shape, end-shape and interval must be equally long, not {start}, {end} and {steps}"
        )
    if any(low > high for low, high in zip(start, end, strict=True)):
        raise InputError(f"start-shape {start} goes past end-shape {end}")
    return list(zip(start, end, steps, strict=True)) * (2 if section.method == "concat" else 1)


def _sizes(given: list[Any], method: str) -> Shape:
    match given:
        case [list(first), list(second)] if method == "matmul":
            return [*first, second[-1]]
    if method == "matmul" or not all(isinstance(size, int) for size in given):
        raise InputError(f"{given} is not a start-shape or end-shape for the shape method {method}")
    return given
