"""`default_suites`: which sizes, values, layouts and keywords meet in one vector."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, cycle, permutations, product
from random import Random
from typing import Any, NamedTuple

from opsweep.backends import DEFAULT_BACKEND, get_backend
from opsweep.defaults.contents import Contents, read_contents
from opsweep.defaults.edges import EDGES, FLOAT_EDGES, INTEGER_EDGES
from opsweep.defaults.geometry import ANY, RANKS, Geometry, Point, Sizes, names_in, parse_pattern
from opsweep.errors import InputError, unknown
from opsweep.formats import FORMATS, get_format
from opsweep.generation.covering_array import covering_rows
from opsweep.ops import Op, get_op
from opsweep.ops.operand import INPUTS

Vector = dict[str, Any]
EXTREMES = "xfail_extremes"
_GRAD = -1
"""The place of a catalog op's `grad`, which is none of the named operands."""


class Case(NamedTuple):
    """A vector, before it is spelt out as axes."""

    point: Point
    dtype: str
    edge: str | None = None
    layout: str | None = None
    places: Sequence[int] = ()
    """The operands that get the edge or the layout."""
    keywords: Mapping[str, Any] = {}
    shapes: list[list[int]] | None = None
    """In place of the point's."""
    other_dtype: str | None = None
    """For the operands at `places`."""


def default_suites(
    op: str | None = None,
    *,
    shapes: Mapping[str, str] | None = None,
    dtypes: Sequence[Any] | None = None,
    mixed: Sequence[str] = (),
    layouts: Sequence[str] | None = None,
    ranks: Sequence[int] = RANKS,
    sizes: Sizes | Mapping[str, Sizes] | None = None,
    empty: bool = True,
    values: Any = None,
    broadcast: bool | Sequence[str] | None = None,
    extremes: Sequence[str] = (),
    skip: Sequence[str] = (),
    backend: str = DEFAULT_BACKEND,
    **axes: Sequence[Any],
) -> dict[str, dict[str, list[Any]]]:
    """Suites of edge sizes, values and layouts, for a module's `parameters`.

    Name a catalog `op`, or give each operand's shape, as in `shapes={"a": "... M K", "b": "K N"}`. With
    neither, each name in `sizes` is an axis for the module's `inputs`, and so are `dtype` and `range`.

    `dtypes`, `layouts`, `ranks`, `sizes`, `empty`, `values` and `broadcast` say what the kernel takes.
    `mixed` names the operands that may have another of the float dtypes than the first one has.
    `extremes` names kinds of values to keep in an xfail suite, and `skip` those to leave out.
    Any other keyword is an axis, with its usual value first.
    """
    design = Design(op, shapes, dtypes, mixed, layouts, ranks, sizes, empty, values, broadcast, backend, axes)
    return {name: as_axes(vectors) for name, vectors in design.suites(extremes, skip).items()}


def as_axes(vectors: list[Vector]) -> dict[str, list[Any]]:
    return {",".join(vectors[0]): [tuple(each.values()) for each in vectors]}


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not (found := list(values)):
        raise InputError(f"`{name}` of default_suites() must be a list that isn't empty, not {values!r}")
    return found


@cache
def _pairs(sizes: tuple[int, ...]) -> list[tuple[int, ...]]:
    return covering_rows(sizes, 2, lambda _row: True, Random(0), candidates=2)[0]


def _covering(*axes: Sequence[Any]) -> list[list[Any]]:
    """Rows in which each value meets each value of every other axis."""
    if not all(axes):
        return []
    return [[axis[at] for axis, at in zip(axes, row, strict=True)] for row in _pairs(tuple(map(len, axes)))]


class Design:
    def __init__(
        self,
        op: str | None = None,
        shapes: Mapping[str, str] | None = None,
        dtypes: Sequence[Any] | None = None,
        mixed: Sequence[str] = (),
        layouts: Sequence[str] | None = None,
        ranks: Sequence[int] = RANKS,
        sizes: Sizes | Mapping[str, Sizes] | None = None,
        empty: bool = True,
        values: Any = None,
        broadcast: bool | Sequence[str] | None = None,
        backend: str = DEFAULT_BACKEND,
        axes: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        library = get_backend(backend)
        self.op = None if op is None else get_op(op)
        self.for_inputs = shapes is None and (op is None or self._names_own_sizes(sizes))
        patterns = self._patterns(shapes, sizes)
        self.names = list(patterns)
        self.geometry = Geometry(list(patterns.values()), sizes or {}, _listed("ranks", ranks))
        usual = usual_dtypes(self.op, backend) if dtypes is None else _listed("dtypes", dtypes)
        self.dtypes = [get_format(each).name for each in usual]
        self.layouts = _listed(
            "layouts", library.usual_axes.get("layout", [None]) if layouts is None else layouts
        )
        self.axes = {name: _listed(name, each) for name, each in (axes or {}).items()}
        for name in self.axes.keys() & {"shape", "dtype", "layout", "range"}:
            meant = "values" if name == "range" else f"{name}s"
            raise InputError(f"default_suites() makes the axis {name!r} itself; say `{meant}=`")
        index_dtype = max(library.usual_integers, key=lambda name: -FORMATS[name].min)
        self.contents = self._contents(values, index_dtype)
        self._empty = empty
        self._padding = {name: each for name, each in library.padding_axes.items() if name not in self.axes}
        for name in set(_listed("mixed", mixed) if mixed else ()) - set(self.names[1:]):
            raise unknown("operand", name, self.names[1:], "in `mixed`")
        self._mixed = [at for at, name in enumerate(self.names) if name in mixed]
        self._broadcast = self._broadcast_places(broadcast)
        # A flag suits any shape. A number, such as a `dim`, may not, so it varies in a suite of its own.
        self._flags = {
            name: each
            for name, each in self.axes.items()
            if all(isinstance(v, bool | str | None) for v in each)
        }

    def _names_own_sizes(self, sizes: Any) -> bool:
        assert self.op is not None
        known = {ANY, *" ".join(_catalog_shapes(self.op).values()).replace("*", " ").split()}
        return isinstance(sizes, Mapping) and bool(sizes) and known.isdisjoint(sizes)

    def _patterns(self, shapes: Any, sizes: Any) -> dict[str, list[str]]:
        if self.for_inputs:
            if not isinstance(sizes, Mapping) or not sizes:
                raise InputError("default_suites() needs an op, `shapes`, or the `sizes` that `inputs` takes")
            return {"inputs": parse_pattern(" ".join(sizes))}
        if shapes is None and self.op:
            shapes = _catalog_shapes(self.op)
        if not isinstance(shapes, Mapping) or not 0 < len(shapes) <= len(INPUTS):
            raise InputError(
                f'`shapes` names 1 to {len(INPUTS)} operands, as in {{"x": "... N"}}, not {shapes!r}'
            )
        return {name: parse_pattern(text) for name, text in shapes.items()}

    def _contents(self, values: Any, index_dtype: str) -> list[Contents]:
        said = values if isinstance(values, Mapping) else dict.fromkeys(self.names, values)
        for name in said.keys() - set(self.names):
            raise unknown("operand", name, self.names, "in `values`")
        found = [read_contents(said.get(name), index_dtype, self.geometry.names) for name in self.names]
        if self.op is None or self.for_inputs:
            return found
        operands = [each for each in self.op.operands if each.role != "grad"]
        if len(operands) != len(found):
            raise InputError(f"{self.op.name} takes {len(operands)} operands, but `shapes` has {len(found)}")
        return [
            replace(each, usual=operand.range, domain=operand.domain or each.domain)
            for each, operand in zip(found, operands, strict=True)
        ]

    def _broadcast_places(self, broadcast: Any) -> list[int]:
        open_ended = [at for at, pattern in enumerate(self.geometry.patterns) if ANY in pattern]
        if broadcast is None:
            is_elementwise = all(pattern == [ANY] for pattern in self.geometry.patterns)
            broadcast = self.op.broadcasts if self.op else is_elementwise
        if isinstance(broadcast, bool):
            return open_ended if broadcast and len(open_ended) > 1 else []
        for name in set(_listed("broadcast", broadcast)) - {self.names[at] for at in open_ended}:
            raise InputError(f"`broadcast` names {name!r}, which is no operand with `...` in its shape")
        return [at for at in open_ended if self.names[at] in broadcast]

    def suites(self, extremes: Sequence[str] = (), skip: Sequence[str] = ()) -> dict[str, list[Vector]]:
        for keyword, names in {"extremes": extremes, "skip": skip}.items():
            for name in _listed(keyword, names) if names else ():
                if name not in EDGES:
                    raise unknown("kind of values", name, EDGES, f"in `{keyword}`")
        edges = [each for each in self.value_cases() if each.edge not in skip]
        # Of each kind and dtype the last is kept, which has the values in all the operands.
        extreme = sorted((each for each in edges if each.edge in extremes), key=lambda each: len(each.places))
        cases = {
            "shapes": self.shape_cases(),
            "broadcast": self.broadcast_cases(),
            "mixed": self.mixed_cases(),
            "layouts": self.layout_cases(),
            "padding": self.padding_cases(),
            "values": [each for each in edges if each.edge not in extremes],
            "keywords": [each for each in self.keyword_cases() if each.edge not in (*extremes, *skip)],
            EXTREMES: {(each.edge, each.dtype): each for each in extreme}.values(),
        }
        suites = {name: self.vectors(each) for name, each in cases.items()}
        return {name: vectors for name, vectors in suites.items() if vectors}

    def shape_cases(self) -> list[Case]:
        """A cheap shape meets every dtype of the first one's kind. The other dtypes and shapes take turns."""
        main = [name for name in self.dtypes if FORMATS[name].is_float == FORMATS[self.dtypes[0]].is_float]
        others = [name for name in self.dtypes if name not in main]
        turns, other_turns = cycle(main), cycle(others)
        cases = []
        empty = [(each, False) for each in self.empty_points()]
        for point, is_cheap in [*self.geometry.edges(), *empty]:
            dtypes = main if is_cheap else [next(turns)]
            if others and is_cheap:
                dtypes = [*dtypes, next(other_turns)]
            cases += [Case(point, dtype) for dtype in dtypes]
        return self._with_flags(cases)

    def empty_points(self) -> list[Point]:
        indexed = [name for each in self.contents for name in names_in(each.bound)]
        return list(self.geometry.empty(indexed)) if self._empty else []

    def broadcast_cases(self) -> list[Case]:
        shapes = self.geometry.broadcasts(self._broadcast) if self._broadcast else ()
        point, pairs = self.geometry.usual(), zip(shapes, cycle(self.dtypes), strict=False)
        return self._with_flags([Case(point, dtype, shapes=each) for each, dtype in pairs])

    def mixed_cases(self) -> list[Case]:
        floats = [name for name in self.dtypes if FORMATS[name].is_float]
        points = [self.geometry.usual(), self.geometry.usual(3, ragged=True)]
        # One is the wider. bfloat16 beside float16 has no result that all libraries agree on.
        pairs = [
            (one, other) for one, other in permutations(floats, 2) if FORMATS[one].bits != FORMATS[other].bits
        ]
        rows = _covering(pairs, points, self._mixed)
        return self._with_flags(
            [Case(point, one, places=[at], other_dtype=other) for (one, other), point, at in rows]
        )

    def layout_cases(self) -> list[Case]:
        usual, everything = self.geometry.usual, [*range(len(self.names))]
        if self.op and self.op.forward:
            everything.append(_GRAD)
        points = [
            usual(2),
            usual(3, ragged=True),
            usual(4, ragged=True),
            usual(1, ragged=True),
            self.geometry.thin(),
            self.geometry.with_rows(3),
        ]
        targets = [everything, *([at] for at in everything if len(everything) > 1)]
        laid_out = [(layout, places) for layout in self.layouts[1:] for places in targets]
        dtypes = [name for name in self.dtypes if not FORMATS[name].is_block][:3]
        rows = _covering(laid_out, _distinct(points), dtypes, *self._flags.values())
        return [
            Case(point, dtype, None, layout, places, dict(zip(self._flags, flags, strict=True)))
            for (layout, places), point, dtype, *flags in rows
        ]

    def padding_cases(self) -> list[Case]:
        """In a block format the padding takes part in the exponent, so there even a perfect kernel fails."""
        points = _distinct([self.geometry.usual(2, ragged=True), self.geometry.usual(3, ragged=True)])
        own = [FORMATS[each.dtype] for each in self.contents if each.dtype]
        return [
            Case(point, dtype, keywords={name: value})
            for name, values in self._padding.items()
            for point, dtype, value in product(points, self.dtypes, values)
            if all(not form.is_block and form.min <= value <= form.max for form in (FORMATS[dtype], *own))
        ]

    def value_cases(self) -> list[Case]:
        """Each edge, in each dtype, goes to all the operands, to the first alone, and to one other."""
        geometry = self.geometry
        points = [geometry.usual(), geometry.usual(ragged=True), geometry.long_rows()]
        numbers = [at for at, each in enumerate(self.contents) if each.takes_edges]
        edges = [
            (edge, dtype)
            for edge in EDGES
            for dtype in self.dtypes
            if edge in (FLOAT_EDGES if FORMATS[dtype].is_float else INTEGER_EDGES)
        ]
        points, others = _distinct(points), cycle(numbers[1:])
        cases = [Case(point, dtype, edge, places=numbers) for edge, dtype in edges for point in points]
        for (edge, dtype), point, is_first in _covering(edges, points, [True, False]) if numbers[1:] else ():
            cases.append(Case(point, dtype, edge, places=numbers[:1] if is_first else [next(others)]))
        return self._with_flags(cases)

    def keyword_cases(self) -> list[Case]:
        if all(len(each) == 1 for each in self.axes.values()):
            return []
        usual = self.geometry.usual
        points = [usual(2), usual(3, ragged=True), usual(4), usual(4, ragged=True)]
        points += [self.geometry.with_rows(300), self.geometry.long_rows()]
        numbers = [at for at, each in enumerate(self.contents) if each.takes_edges]
        edges = [None, "wide", "small", "negative", "ties"]
        return [
            Case(
                point,
                dtype,
                edge if FORMATS[dtype].is_float else None,
                None,
                numbers,
                dict(zip(self.axes, rest, strict=True)),
            )
            for point, dtype, edge, *rest in _covering(
                _distinct(points), self.dtypes, edges, *self.axes.values()
            )
        ]

    def _with_flags(self, cases: list[Case]) -> list[Case]:
        """Neighbours differ in dtype or size alone, so flags in a fixed order would follow those."""
        fraction = Random(0).random
        return [
            case._replace(keywords={n: each[int(fraction() * len(each))] for n, each in self._flags.items()})
            for case in cases
        ]

    def vectors(self, cases: Iterable[Case]) -> list[Vector]:
        # Seven is prime to the number of dtypes and of patterns, so neither follows the other.
        spelt = (self.vector(case, turn + turn // 7) for case, turn in zip(cases, count(), strict=False))
        return list({repr(each): each for each in spelt if each}.values())

    def vector(self, case: Case, turn: int = 0) -> Vector | None:
        """None where no operand takes anything of the case's edge."""
        sizes, usual_layout = case.point.sizes, self.layouts[0]
        ranges = [each.range(case.dtype, sizes, None, turn) for each in self.contents]
        if case.edge:
            edged = {at: self.contents[at].range(case.dtype, sizes, case.edge, turn) for at in case.places}
            if not any(edged.values()):
                return None
            ranges = [edged.get(at) or each for at, each in enumerate(ranges)]
        layouts = [
            case.layout if case.layout and at in case.places else usual_layout for at in range(len(ranges))
        ]
        vector: Vector = {"op": self.op.name} if self.op else {}
        if self.for_inputs:
            vector |= {**sizes, "dtype": case.dtype, "range": ranges[0], "layout": layouts[0]}
        else:
            shapes = case.shapes or self.geometry.shapes(case.point)
            vector["dtype"] = case.dtype
            for at, prefix in enumerate(self._prefixes()):
                vector |= {f"{prefix}shape": shapes[at], f"{prefix}range": ranges[at]}
                vector[f"{prefix}layout"] = layouts[at]
                if at and (self.contents[at].dtype or at in self._mixed):
                    other = case.other_dtype if at in case.places else None
                    vector[f"{prefix}dtype"] = self.contents[at].dtype or other or case.dtype
            if self.contents[0].dtype:
                vector[f"{'grad' if self.names[0] == 'grad' else 'input_a'}_dtype"] = self.contents[0].dtype
            if self.op and self.op.forward:
                vector["grad_range"] = self.op.operands[0].range
                vector["grad_layout"] = case.layout if case.layout and _GRAD in case.places else usual_layout
        return vector | {name: each[0] for name, each in self.axes.items()} | dict(case.keywords)

    def _prefixes(self) -> list[str]:
        """The first operand has the plain axes, and every other overrides them."""
        if self.names[0] == "grad" and self.op is None:
            return ["grad_", "", *(f"{each.prefix}_" for each in INPUTS[1 : len(self.names) - 1])]
        return ["", *(f"{each.prefix}_" for each in INPUTS[1 : len(self.names)])]


def _distinct(points: list[Point]) -> list[Point]:
    return list({repr(each): each for each in points}.values())


def _catalog_shapes(op: Op) -> dict[str, str]:
    names = [each.removeprefix("input_") for each in op.prefixes if each != "grad"]
    usual = ANY if op.elementwise else f"{ANY} N"
    return dict(zip(names, op.shapes.split(",") if op.shapes else [usual for _ in names], strict=False))


def usual_dtypes(op: Op | None, backend: str) -> list[str]:
    library = get_backend(backend)
    floats = [] if op and op.takes == "integer" else library.usual_axes["dtype"]
    return [*floats, *(library.usual_integers if op and op.takes != "float" else ())]
