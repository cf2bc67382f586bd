"""How the shapes of an op's operands relate, and the sizes at which kernels go wrong."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, cycle, pairwise, product
from typing import NamedTuple

from opsweep.errors import InputError, unknown

ANY = "..."
RANKS = range(9)
LONGEST = 2**17
Sizes = Sequence[int]
"""A range holds the sizes that may be tried. A list holds those to try, the usual one first."""

_TERM = re.compile(r"(\d+|[A-Za-z_]\w*)([*+](\d+|[A-Za-z_]\w*))*")
_SHORT = (1, 2, 3, 8, 15, 16, 17, 31, 33, 48, 63, 65, 96, 127, 128, 129)
_LONG = (5, 7, 80, 160, 192, 255, 256, 257, 511, 512, 513, 768, 1000, 1023, 1024, 1025, 1536, 2047, 2048)
_LONGER = (2049, 4095, 4096, 4097, 5120, 8192, 8193, 16385, 32769, 65537)
_ROWS = (1, 2, 3, 16, 17, 31, 33, 63, 64, 65, 127, 128, 129, 257, 1025, 2049, 65537)
_BATCHES = (1, 3, 8, 17, 33, 48, 130, 65537)
_ELEMENTS, _WORK = 2**14, 2**20
"""What a usual vector may cost: the elements of an operand, and the multiplications between two."""
_MOST_ELEMENTS = 2**19


class Point(NamedTuple):
    """One choice of every size."""

    leading: tuple[int, ...]
    """What `...` stands for."""
    sizes: Mapping[str, int]


def names_in(term: str) -> list[str]:
    return re.findall(r"[A-Za-z_]\w*", term)


def size_of(term: str, sizes: Mapping[str, int]) -> int:
    """A term is a sum of products, such as `2*D` or `S+P`."""
    products = [part.split("*") for part in term.split("+")]
    return sum(math.prod(int(each) if each.isdigit() else sizes[each] for each in part) for part in products)


def parse_pattern(text: object) -> list[str]:
    terms = text.split() if isinstance(text, str) else None
    if terms is None or not all(_TERM.fullmatch(term) for term in terms[terms[:1] == [ANY] :]):
        raise InputError(f'a shape is written as names of sizes, such as "... M K" or "S 2*D", not {text!r}')
    return terms


class Geometry:
    """`patterns` has the terms of each operand's shape. `ranks` are those of the first with `...`."""

    def __init__(
        self, patterns: Sequence[list[str]], sizes: Sizes | Mapping[str, Sizes], ranks: Sequence[int]
    ) -> None:
        self.patterns = patterns
        self._fixed = [[term for term in pattern if term != ANY] for pattern in patterns]
        self.names = list(dict.fromkeys(n for terms in self._fixed for term in terms for n in names_in(term)))
        added = {name for terms in self._fixed for term in terms for name in term.split("+")[1:]}
        stated = sizes if isinstance(sizes, Mapping) else dict.fromkeys([*self.names, ANY], sizes)
        for name, allowed in stated.items():
            if name not in (*self.names, ANY):
                raise unknown("size", name, [*self.names, ANY], "in `sizes`")
            if not isinstance(allowed, range | list | tuple) or not allowed:
                raise InputError(f"sizes are a list or a range, and not empty; {allowed!r} is not")
            if not isinstance(allowed, range) and not all(
                type(each) is int and each >= 0 for each in allowed
            ):
                raise InputError(f"sizes are whole numbers from 0 up, not {allowed!r}")
        self._allowed = {name: stated.get(name, range(LONGEST)) for name in (*self.names, ANY)}
        self._may_be_zero = added
        self._parts = {
            name for terms in self._fixed for term in terms for name in names_in(term) if name != term
        }
        self._main = next(
            (self._fixed[at] for at, each in enumerate(patterns) if ANY in each), self._fixed[0]
        )
        self.named_rank = len(self._main)
        self.depths = [0]
        """How many dimensions `...` may stand for."""
        if any(ANY in pattern for pattern in patterns):
            self.depths = sorted({rank - self.named_rank for rank in ranks if rank >= self.named_rank})
        if not self.depths:
            raise InputError(f"`shapes` needs a rank of {self.named_rank} or more, not {list(ranks)}")
        self._columns = [name for terms in self._fixed for term in terms[-1:] for name in names_in(term)]
        self._rows = [name for terms in self._fixed for term in terms[-2:-1] for name in names_in(term)]

    def shapes(self, point: Point) -> list[list[int]]:
        return [
            [*(point.leading if ANY in pattern else ()), *(size_of(term, point.sizes) for term in terms)]
            for pattern, terms in zip(self.patterns, self._fixed, strict=True)
        ]

    def depth(self, rank: int) -> int:
        """The depth of `...` that comes nearest to this rank."""
        return min(self.depths, key=lambda depth: abs(depth + self.named_rank - rank))

    def usual(self, rank: int = 2, ragged: bool = False) -> Point:
        """Sizes that fill whole tiles, or none. They differ, so that taking one for another shows."""
        return self._point(self.depth(rank), ragged, {})

    def long_rows(self) -> Point:
        """A few rows of many blocks, along the dimension that an op most likely reduces."""
        first, last = self._dimensions(self.depth(2))[-1:], list(reversed(self.names))
        name = next((each for each in (*first, *last) if self._nearest(each, 4099) > 256), None)
        if name is None:
            return self.usual(3, ragged=True)
        return self._point(self.depth(2), True, {name: self._nearest(name, 4099)})

    def thin(self) -> Point:
        """With a second dimension of 1, whose stride says nothing, as a single channel's doesn't."""
        depth = self.depth(4)
        return self._point(
            depth, True, {name: self._nearest(name, 1) for name in self._dimensions(depth)[1:2]}
        )

    def with_rows(self, count: int) -> Point:
        """Kernels have paths of their own for very few rows, and for many blocks of them."""
        depth = self.depth(2)
        return self._point(
            depth, True, {name: self._nearest(name, count) for name in self._dimensions(depth)[:1]}
        )

    def edges(self) -> Iterator[tuple[Point, bool]]:
        """One size off its usual value at a time, and then all. With each, whether it is cheap."""
        depth = self.depth(2)
        for name in self._dimensions(depth, everywhere=True):
            for size in self.edge_sizes(name, depth):
                point = self._point(depth, False, {name: size})
                if size <= 130 or self._costs(point)[0] <= _MOST_ELEMENTS:
                    yield point, size in _SHORT
        inner = [name for name in self._dimensions(depth, everywhere=True) if self._kind(name, depth) < 2]
        for size in (1, 5, 32, 64):
            yield self._point(depth, False, {name: self._nearest(name, size) for name in inner}, 8), True
        for sizes in ([130, 161, 197], [700, 300, 520], [512, 256, 384]):
            wanted = dict(zip(inner, cycle(sizes), strict=False))
            yield self._point(depth, False, {}, 32, wanted), False
        for each in self.depths:
            yield self._point(each, True, {}), each <= 4
            yield self._point(each, False, {}), False
        if (deeper := self.depth(4)) != depth:
            for name in self._dimensions(deeper)[: min(deeper, 3)]:
                for size in (1, 7, 33):
                    yield self._point(deeper, True, {name: self._nearest(name, size)}), False
            # The same volume in another order finds a cache whose key is the volume.
            point = self._point(deeper, False, {})
            yield point._replace(leading=point.leading[::-1]), False
            # And the same sizes at a higher rank find one whose key is padded with ones.
            point, ones = self._point(depth, True, {}), (self._nearest(ANY, 1),) * (deeper - depth)
            yield point._replace(leading=ones + point.leading), True
        if (batched := self.depth(3)) != depth:
            many = self._point(batched, False, {self._dimensions(batched)[0]: self._nearest(ANY, 65537)})
            if self._costs(many)[0] <= _MOST_ELEMENTS:
                yield many, False

    def empty(self, indexed: Collection[str]) -> Iterator[Point]:
        """No rows, no batches, or a matmul over nothing. Few other ops mean anything on rows of no length."""
        for name in dict.fromkeys(self._columns):
            if name in self._rows and name not in (*self._parts, *indexed) and 0 in self._choices(name):
                yield self._point(self.depth(2), False, {name: 0})
        for depth in dict.fromkeys(map(self.depth, (2, 3))):
            for name in self._dimensions(depth)[:1]:
                is_outer = [name] != self._main[-1:]
                if is_outer and name not in (*self._parts, *indexed) and 0 in self._choices(name):
                    yield self._point(depth, False, {name: 0})

    def edge_sizes(self, name: str, depth: int) -> list[int]:
        allowed = self._choices(name)
        if not isinstance(allowed, range):
            return [size for size in allowed if size or name in self._may_be_zero]
        wanted = [(*_SHORT, *_LONG, *_LONGER), _ROWS, _BATCHES][self._kind(name, depth)]
        sizes = [self._nearest(name, size) for size in wanted]
        return sorted({0, *sizes} if name in self._may_be_zero and 0 in allowed else set(sizes))

    def _dimensions(self, depth: int, everywhere: bool = False) -> list[str]:
        """The first operand's, or all. Those of `...` are named by their place from its end: -1, -2."""
        named = self.names if everywhere else [name for term in self._main for name in names_in(term)]
        return [*map(str, range(-depth, 0)), *named]

    def _kind(self, name: str, depth: int) -> int:
        """0 for a last dimension, 1 for one before a last, and 2 for a batch."""
        if name in self.names:
            return 0 if name in self._columns else 1 if name in self._rows else 2
        return min(self.named_rank - int(name) - 1, 2)

    def _choices(self, name: str) -> Sizes:
        return self._allowed[name if name in self.names else ANY]

    def _nearest(self, name: str, size: int) -> int:
        allowed = self._choices(name)
        if isinstance(allowed, range):
            at = min(max(-((allowed.start - size) // allowed.step), 0), len(allowed) - 1)
            return allowed[at]
        return min(allowed, key=lambda each: (each == 0, abs(each - size)))

    def _point(
        self,
        depth: int,
        ragged: bool,
        fixed: Mapping[str, int],
        scale: int = 1,
        wanted: Mapping[str, int] | None = None,
    ) -> Point:
        """The sizes that aren't `fixed` are halved until the point costs at most `scale` usual ones."""
        names = sorted(self._dimensions(depth, everywhere=True), key=lambda name: self._kind(name, depth))
        tiles, batches = cycle((70, 37, 45, 19) if ragged else (64, 32, 96, 160)), cycle((2, 3))
        sizes = {}
        for name in names:
            allowed, usual = self._choices(name), next(tiles if self._kind(name, depth) < 2 else batches)
            if not isinstance(allowed, range):
                usual = allowed[0]
            sizes[name] = self._nearest(name, (wanted or {}).get(name, usual))
        sizes |= fixed
        longest = max(fixed.values(), default=0)
        # A long dimension leaves the others room for a tile, and a very long one for a few rows.
        scale = max(scale, min(longest // 32, 4))
        limits = max(_ELEMENTS * scale, 3 * longest), _WORK * scale

        def point() -> Point:
            leading = tuple(sizes[str(at)] for at in range(-depth, 0))
            return Point(leading, {name: sizes[name] for name in self.names})

        while any(cost > limit for cost, limit in zip(self._costs(point()), limits, strict=True)):
            halves = {
                name: self._nearest(name, (sizes[name] + 1) // 2) for name in names if name not in fixed
            }
            smaller = [name for name, half in halves.items() if half < sizes[name]]
            if not smaller:
                break
            # Batches of two stay for as long as may be, since a stride over one batch can't be wrong.
            name = max(smaller, key=lambda each: sizes[each] / (1 if self._kind(each, depth) else 4))
            sizes[name] = halves[name]
        return point()

    def _costs(self, point: Point) -> tuple[int, int]:
        elements, work = max(map(math.prod, self.shapes(point))), 0
        for left, right in pairwise(self._fixed):
            pairs = math.prod([*point.leading, *(size_of(term, point.sizes) for term in {*left, *right})])
            work = max(work, pairs)
            # As in an outer product or a look-up, each pair may be an element.
            if set(left).isdisjoint(right):
                elements = max(elements, pairs // 8)
        return elements, work

    def broadcasts(self, places: Sequence[int]) -> Iterator[list[list[int]]]:
        """The operands' shapes, with those at `places` smaller along what `...` stands for."""
        for depth in dict.fromkeys([*map(self.depth, (2, 3, 4)), *self.depths[5:]]):
            for ragged in (True, False) if depth <= 4 else (True,):
                point = self._point(depth, ragged, {})
                full, dims = self.shapes(point), set(range(depth))
                ones = [{dim} for dim in dims]
                if depth <= 4 and ragged:
                    ones = [set(each) for count in range(depth) for each in combinations(dims, count + 1)]
                elif depth <= 4:
                    ones += [dims, dims - {0}, dims - {depth - 1}, dims - {depth - 2}]
                for at, each in product(places, ones):
                    shape = _with_ones(full[at], each)
                    yield [*full[:at], shape, *full[at + 1 :]]
                    # Dimensions of 1 at the front may be left out.
                    if ragged and depth <= 4 and 0 in each:
                        yield [*full[:at], shape[min(dims - each, default=depth) :], *full[at + 1 :]]
                for left, right in pairwise([*places, *places[:1]]) if len(places) > 1 else ():
                    both = list(full)
                    both[left] = _with_ones(full[left], set(range(0, depth, 2)))
                    both[right] = _with_ones(full[right], set(range(1, depth, 2)))
                    yield both


def _with_ones(shape: list[int], dims: set[int]) -> list[int]:
    return [1 if dim in dims else size for dim, size in enumerate(shape)]
