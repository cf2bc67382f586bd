"""Making vectors near those on record: other sizes, ranks, broadcasts and values, one change at a time."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from random import Random
from typing import Any, NamedTuple

from msgspec import Struct

from opsweep.analysis.parts import is_dtype, is_range, is_shape
from opsweep.analysis.triage.spans import BLUR, Band, Span
from opsweep.formats import FORMATS, Format
from opsweep.inputs import normal, special
from opsweep.values import dumps, plain

_KEPT = ("op", "reference", "pcc", "atol", "rtol", "ulp")
"""Another value would ask another question."""
_USUAL_ELEMENTS = 2**13
_FEW = 8
"""A whole number that is never larger is taken for a setting, such as a `dim`, and not for a size."""


class Place(NamedTuple):
    """Of a part in a vector's stored JSON."""

    path: str
    kind: str


class Slot(NamedTuple):
    place: Place
    dimension: int
    """From the end of a shape; 0 for a number by itself."""


def _rebuilt(node: Any, path: str, change: Callable[[Place, Any], Any]) -> Any:
    if path in _KEPT or "seed" in path:
        return change(Place(path, "kept"), node)
    if is_range(path):
        return change(Place(path, "range"), node)
    if is_shape(path, node):
        return change(Place(path, "shape"), node)
    if isinstance(node, list):
        return [_rebuilt(item, f"{path}[{at}]", change) for at, item in enumerate(node)]
    if isinstance(node, dict) and "$tuple" in node:
        return {"$tuple": _rebuilt(node["$tuple"], path, change)}
    if isinstance(node, dict) and not any(key.startswith("$") for key in node):
        return {key: _rebuilt(item, f"{path}.{key}".lstrip("."), change) for key, item in node.items()}
    return change(Place(path, {int: "whole", float: "real"}.get(type(node), "choice")), node)


class Variant(Struct, frozen=True):
    frame: Any
    """The stored JSON of the vector that it stems from."""
    parts: dict[Place, Any]
    doubtful: bool = False
    """It parts sizes that are equal all over the record, so the op may well refuse it."""

    @classmethod
    def of(cls, params: str) -> "Variant":
        variant = cls(json.loads(params), {})
        _rebuilt(variant.frame, "", variant.parts.setdefault)
        return variant

    @property
    def params(self) -> str:
        return json.dumps(_rebuilt(self.frame, "", lambda place, _: self.parts[place]), separators=(",", ":"))

    def having(self, parts: dict[Place, Any]) -> "Variant":
        return Variant(self.frame, self.parts | parts, self.doubtful)

    def places(self, kind: str) -> list[Place]:
        return [each for each in self.parts if each.kind == kind]

    @property
    def sizes(self) -> dict[Slot, int]:
        sizes = {Slot(place, 0): self.parts[place] for place in self.places("whole")}
        for place in self.places("shape"):
            shape = self.parts[place]
            sizes |= {Slot(place, at): size for at, size in enumerate(shape, -len(shape))}
        return sizes

    def resized(self, slots: Sequence[Slot], size: int) -> "Variant":
        parts: dict[Place, Any] = {}
        for place, dimension in slots:
            if dimension:
                parts.setdefault(place, list(self.parts[place]))[dimension] = size
            else:
                parts[place] = size
        return self.having(parts)

    @property
    def elements(self) -> int:
        """Of its largest tensor. Without shapes, the product of its whole numbers stands for that."""
        named = math.prod(max(1, self.parts[each]) for each in self.places("whole"))
        return max((math.prod(self.parts[each]) for each in self.places("shape")), default=named)

    @property
    def ranges(self) -> str:
        return repr([self.parts[each] for each in self.places("range")])

    def span(self, place: Place) -> Span | None:
        return Span.of(plain(json.dumps(self.parts[place])))

    def format(self, place: Place) -> Format | None:
        """That of the operand whose range is at this place."""
        dtypes = {each.path: value for each, value in self.parts.items() if is_dtype(each.path)}
        own = dtypes.get(f"{place.path.removesuffix('range')}dtype")
        dtype = own or dtypes.get("input_a_dtype") or dtypes.get("dtype") or "float32"
        return FORMATS.get(str(plain(json.dumps(dtype))).rpartition(".")[2].lower())

    def with_range(self, place: Place, value: Any) -> "Variant":
        return self.having({place: json.loads(dumps(value))})


class Variants:
    """What the record says of which values each part takes, and of which sizes go together."""

    def __init__(self, record: Sequence[Variant]) -> None:
        self._record, self.random = record, Random(0)
        self._values: defaultdict[Place, dict[str, Any]] = defaultdict(dict)
        self._sizes: defaultdict[Slot, set[int]] = defaultdict(set)
        self._paired: set[tuple[Place, str, Format | None]] = set()
        for each in record:
            for place, value in each.parts.items():
                self._values[place][repr(value)] = value
            for slot, size in each.sizes.items():
                self._sizes[slot].add(size)
            self._paired.update(_pairings(each))
        self._links, self._broadcast = _links([each.sizes for each in record])
        spans = ((place, each.span(place)) for each in record for place in each.places("range"))
        self._not_finite = {place for place, span in spans if span and not span.is_finite}
        self._most = max(_USUAL_ELEMENTS, *(each.elements for each in record))
        self.plantings: list[tuple[Place, Any, Band]] = []
        """Each band of bad values, with its place and a range that lacks it."""

    def near(self, variant: Variant, changes: int) -> Variant | None:
        moves = [self._resize] * 4 + [self._swap] * 3 + [self._rank, self._shapes, self._stretch, self._part]
        if self._not_finite:
            moves.append(self._spoil)
        if self.plantings:
            moves += [self._plant] * 3
        for move in self.random.choices(moves, k=changes):
            variant = move(variant)
        return self.allowed(variant)

    def allowed(self, variant: Variant) -> Variant | None:
        """None if it is larger than any on record, or has values that its dtype can't hold."""
        for place, _, form in _pairings(variant) - self._paired:
            if form and (span := variant.span(place)) and not _fits(span, form):
                return None
        return variant if variant.elements <= self._most else None

    def scaled(self, variant: Variant, factor: float, paths: Sequence[str]) -> Iterator[Variant]:
        """With one size or number in those axes multiplied, for each in turn."""
        sizes = variant.sizes
        if len(sizes) > 1:  # a product comes nearer to its target if two of its sizes change
            one, other = self.random.sample(list(sizes), 2)
            size = self._size(variant, other)
            wanted = round(sizes[one] * sizes[other] * factor / max(size, 1))
            if self._limits(one)[0] <= wanted <= self._limits(one)[1]:
                moved = variant.resized(self._together(variant, other), size)
                yield moved.resized(self._together(variant, one), wanted)
        for slot, size in sizes.items():
            if size and slot.place.path.startswith(tuple(paths)):
                for step in {1, size & -size, math.gcd(*self._sizes[slot]) or 1}:
                    wanted = round(size * factor / step) * step
                    if self._limits(slot)[0] <= wanted <= self._limits(slot)[1]:
                        yield variant.resized(self._together(variant, slot), wanted)
        for place in variant.parts:
            if place.kind == "real" and place.path.startswith(tuple(paths)):
                yield variant.having({place: _rounded(variant.parts[place] * factor)})
            elif place.kind == "range" and place.path in paths and (span := variant.span(place)):
                yield from (variant.with_range(place, each) for each in _scaled_ranges(span, factor))

    def _together(self, variant: Variant, slot: Slot) -> list[Slot]:
        sizes = variant.sizes
        return [slot, *(each for each in self._links[slot] if sizes.get(each) == sizes[slot])]

    def _limits(self, slot: Slot) -> tuple[int, int]:
        seen = self._sizes[slot] or {1, 2}
        if not slot.dimension and (max(seen) <= _FEW or min(seen) < 0):
            return min(seen), max(seen)
        # A size of 1 takes away the point of many ops, so it is tried only where the record goes so low.
        return 1 if min(seen) <= 1 else 2, max(*seen, min(2 * max(seen), 256), 3)

    def _size(self, variant: Variant, slot: Slot) -> int:
        """Of any magnitude and alignment, and often on an edge."""
        random, (low, high) = self.random, self._limits(slot)
        if high <= _FEW or low < 0:
            return random.randint(low, high)
        size, power = round(2 ** random.uniform(0, math.log2(high))), 2 ** random.randrange(high.bit_length())
        step = math.gcd(*self._sizes[slot]) or 1
        choices = [
            *(size, size, random.randint(low, min(high, 256)), max(size // step, 1) * step),
            *((size // power | 1) * power, random.choice([1, 3, 5]) * power, power + random.choice([-1, 1])),
            *(random.choice(list(variant.sizes.values())), random.choice(sorted(self._sizes[slot]))),
        ]
        return random.choice([each for each in choices if low <= each <= high] or [low])

    def _resize(self, variant: Variant) -> Variant:
        if not (sizes := variant.sizes):
            return self._swap(variant)
        (slot,) = self.random.choices(list(sizes), [1 if each.dimension < -2 else 3 for each in sizes])
        if (
            sizes[slot] == 1
            and (full := max((sizes.get(each, 1) for each in self._links[slot]), default=1)) > 1
        ):
            return variant.resized([slot], full)
        moved, size = self._together(variant, slot), self._size(variant, slot)
        if slot.place in self._broadcast and len(moved) > 1 and self.random.random() < 0.3:
            return variant.resized([slot], 1)
        limit = max(_USUAL_ELEMENTS, 4 * size) if self.random.random() < 0.9 else self._most
        variant = variant.resized(moved, size)
        while variant.elements > min(limit, self._most):
            others = {each: size for each, size in variant.sizes.items() if each not in moved and size > 3}
            if not others:
                break
            largest = max(others, key=others.__getitem__)
            variant = variant.resized(self._together(variant, largest), others[largest] // 2)
        return variant

    def _part(self, variant: Variant) -> Variant:
        if not (linked := [each for each in variant.sizes if self._links[each]]):
            return self._resize(variant)
        together = self._together(variant, self.random.choice(linked))
        some = self.random.sample(together, self.random.randint(1, max(1, len(together) - 1)))
        changed = variant.resized(some, self._size(variant, some[0]))
        return Variant(changed.frame, changed.parts, doubtful=True)

    def _rank(self, variant: Variant) -> Variant:
        ranks = {each: sorted(map(len, self._values[each].values())) for each in variant.places("shape")}
        shapes = {each: variant.parts[each] for each in ranks if ranks[each][0] < ranks[each][-1]}
        if not shapes:
            return self._resize(variant)
        rank, lead = max(map(len, shapes.values())), self.random.choice([[1], [2], [3], None, None])
        places = [each for each, shape in shapes.items() if len(shape) == rank]
        if self._broadcast and self.random.random() < 0.2:
            places = [self.random.choice(places)]
        changed = {each: lead + shapes[each] if lead else shapes[each][1:] for each in places}
        within = all(ranks[each][0] <= len(shape) <= ranks[each][-1] for each, shape in changed.items())
        return variant.having(changed) if within else variant

    def _shapes(self, variant: Variant) -> Variant:
        """All the shapes of another vector, which are known to go together."""
        other = self.random.choice(self._record)
        if other.parts.keys() != variant.parts.keys() or other.elements > 4 * _USUAL_ELEMENTS:
            return variant
        return variant.having({each: other.parts[each] for each in other.places("shape")})

    def _swap(self, variant: Variant) -> Variant:
        kinds = ("choice", "range", "real")
        if not (
            places := [each for each in variant.parts if each.kind in kinds and len(self._values[each]) > 1]
        ):
            return variant
        place = self.random.choice(places)
        value, old = self.random.choice(list(self._values[place].values())), variant.parts[place]
        if place.kind == "real" and self.random.random() < 0.5:
            return variant.having({place: _rounded(self.random.uniform(old, value))})
        if self.random.random() < 0.7:
            return variant.having({place: value})
        # Operands that agree may have to go on agreeing.
        alike = [each for each in places if variant.parts[each] == old and repr(value) in self._values[each]]
        return variant.having(dict.fromkeys(alike, value))

    def _stretch(self, variant: Variant) -> Variant:
        """A part of a range, which stays within what the op takes."""
        places = [each for each in variant.places("range") if len(self._values[each]) > 1]
        span = variant.span(place := self.random.choice(places)) if places else None
        if not span or span.drawn.kind != "uniform" or span.specials or span.drawn.nonzero:
            return self._swap(variant)
        low, high = span.ordinary
        middle = _rounded(low + (high - low) * self.random.choice([0.25, 0.5, 0.75]))
        middle = min(max(round(middle) if high - low > _FEW else middle, low), high)
        return variant.with_range(place, self.random.choice([(low, middle), (middle, high)]))

    def _spoil(self, variant: Variant) -> Variant:
        """An op that is given one of the infinities or NaN is asked about the others too."""
        places = [each for each in variant.places("range") if each in self._not_finite]
        span = variant.span(place := self.random.choice(places)) if places else None
        if not span or span.drawn.kind != "uniform":
            return variant
        return planted(variant, place, span.ordinary, [self.random.choice([math.inf, -math.inf, math.nan])])

    def _plant(self, variant: Variant) -> Variant:
        """A value just inside or outside a band, or further off."""
        place, harmless, band = self.random.choice(self.plantings)
        edge = self.random.choice([each for each in (band.low, band.high) if 0 < each < math.inf] or [1.0])
        value = edge * self.random.choice([1 + 2 * BLUR, 1 + 2 * BLUR, 1.5, 4, 100]) ** self.random.choice(
            [1, -1]
        )
        value = round(value) if band.whole else _rounded(value)
        sign = self.random.choice([*band.signs, *band.signs, 1, -1])
        return planted(variant, place, harmless, [sign * value]) if place in variant.parts else variant


def planted(variant: Variant, place: Place, harmless: Any, values: Sequence[float]) -> Variant:
    held = [each for each in values if not FORMATS["float32"].max < abs(each) < math.inf]
    return variant.with_range(place, special(harmless, values=held, share=0.25) if held else harmless)


def _pairings(variant: Variant) -> set[tuple[Place, str, Format | None]]:
    return {(each, repr(variant.parts[each]), variant.format(each)) for each in variant.places("range")}


def _fits(span: Span, form: Format) -> bool:
    low, high = span.finite
    if form.is_float:
        return form.min <= low and high <= form.max and not 0 < max(-low, high) < form.tiny
    is_whole = all(type(each) is int for each in (*span.ordinary, *span.specials))
    return is_whole and form.min <= low and high <= form.max + 1


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _scaled_ranges(span: Span, factor: float) -> Iterator[Any]:
    low, high = span.ordinary
    if span.specials or factor <= 0 or max(-low, high) * factor > FORMATS["float32"].max:
        return
    if span.drawn.kind == "normal":
        yield normal(_rounded(span.drawn.args[0] * factor), span.drawn.args[1])
    else:
        yield _rounded(low * factor), _rounded(high * factor)


def _links(record: list[dict[Slot, int]]) -> tuple[defaultdict[Slot, list[Slot]], set[Place]]:
    """For each dimension, those that always equal it; and the shapes that are ever broadcast."""
    links: defaultdict[Slot, list[Slot]] = defaultdict(list)
    broadcast = set()
    slots = [each for each in dict.fromkeys(slot for sizes in record for slot in sizes) if each.dimension]
    for one, other in combinations(slots, 2):
        pairs = {(sizes[one], sizes[other]) for sizes in record if one in sizes and other in sizes}
        equal, aligned = {a for a, b in pairs if a == b}, one.dimension == other.dimension
        if not pairs or not all(a == b or (aligned and 1 in (a, b)) for a, b in pairs):
            continue
        if aligned or len(equal - {1}) >= (3 if one.place == other.place else 1):
            links[one].append(other)
            links[other].append(one)
            broadcast |= {(one if a == 1 else other).place for a, b in pairs if a != b}
    return links, broadcast
