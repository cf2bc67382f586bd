"""What a rule can speak of: the axes, the facts of the run, and what follows from their values."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import Any, Literal

from msgspec import Struct

from opsweep.analysis.parts import is_dtype, is_range, is_shape
from opsweep.analysis.triage.spans import BLUR, Band, Span
from opsweep.values import show

UNSET = "unset"
ELEMENT_COUNT = "the element count"
_SHARDING = re.compile(r"(height|width|block)[_ ]?sharded|'strategy': '(?:\w+\.)?(\w+)", re.IGNORECASE)
_MAX_PAIRED = 4
_MOST_ALIGNED = 4096
_LAST = {-1: "the last dimension", -2: "the next-to-last dimension"}


class Feature(Struct, frozen=True, cache_hash=True):
    """Its values are text; or numbers, if it is `ordered`; or truth values, if it has a `denial`."""

    name: str
    params: tuple[str, ...]
    """The axes that it is read from."""
    cost: float = 0
    """In bits, over that of naming an axis. Of two rules that fit alike, the cheaper reads better."""
    ordered: bool = False
    denial: str = ""
    lists: bool = False
    """A set of its values is a list of sizes or the like, and no idea."""
    form: Literal["", "alignment", "remainder", "offset", "equality"] = ""
    """An alignment is the largest power of two in a size, and an offset is a mean in units of the spread."""

    @property
    def is_far_fetched(self) -> bool:
        """Only trials can make a case for it, and it would slow the search of a large record."""
        return bool(self.denial or self.form) and self.cost > 3

    @property
    def absent(self) -> Any:
        """Its value where a vector lacks the axis."""
        return -math.inf if self.ordered else False if self.denial else UNSET


Readings = Iterator[tuple[Feature, Any]]


@cache
def _fact(subject: str, claim: str, params: tuple[str, ...], cost: float) -> Feature:
    return Feature(f"{subject} is {claim}", params, cost, denial=f"{subject} is not {claim}")


def _differing(one: str, other: str, params: tuple[str, ...], cost: float) -> Feature:
    return Feature(
        f"{one} differs from {other}", params, cost, denial=f"{one} equals {other}", form="equality"
    )


def features_of(axis: str, path: str, value: Any) -> Readings:
    """The features of one part of an axis's value."""
    params, nested = (axis,), float(path != axis)
    whole = isinstance(value, dict | list | tuple) and not is_range(path)
    # "These three shapes" fits anything and explains nothing, so it must come last.
    cost = 5 if whole else 1 if is_range(path) else 0
    yield (
        Feature(path, params, nested + cost, lists=whole or is_range(path) or type(value) in (int, float)),
        show(value),
    )
    if is_shape(path, value):
        yield from _of_shape(path, params, value)
    elif is_range(path):
        if span := Span.of(value):
            yield from _of_spans(path, params, [span], 0)
    elif type(value) in (int, float) and value == value:
        yield Feature(path, params, nested, ordered=True), value
        if type(value) is int:
            yield from zip(_divisor_features(path, params, nested + 1), _divisors(value), strict=True)
    elif "mem" in path.rpartition(".")[2] and value is not None:
        found = _SHARDING.search(show(value))
        yield _fact(path, "sharded", params, 0.3), bool(found)
        way = (found[1] or found[2]).lower().removesuffix("_sharded") if found else "none"
        yield Feature(f"the sharding of {path}", params, 1), way
        yield _fact(path, "in L1", params, 1), bool(found) or "l1" in show(value).lower()


def _alignment(size: int) -> int:
    return min(size & -size or _MOST_ALIGNED, _MOST_ALIGNED)


def _divisors(size: int) -> tuple[Any, ...]:
    return size % 16 == 0, size % 32 == 0, _alignment(size), size & (size - 1) == 0, size % 3 == 0, size % 32


@cache
def _divisor_features(name: str, params: tuple[str, ...], cost: float) -> list[Feature]:
    return [
        _fact(name, "a multiple of 16", params, cost + 0.55),  # where both fit, it blames fewer shapes
        _fact(name, "a multiple of 32", params, cost + 0.6),
        Feature(name, params, cost + 1, ordered=True, form="alignment"),
        _fact(name, "a power of two", params, cost + 4),
        _fact(name, "a multiple of 3", params, cost + 5),
        Feature(f"{name} modulo 32", params, cost + 6, ordered=True, form="remainder"),
    ]


def _of_shape(path: str, params: tuple[str, ...], shape: list[int]) -> Readings:
    *_, height, width = 1, 1, *shape
    count, values = math.prod(shape), list[Any]()
    for size in (width, height):
        values += (*_divisors(size), size, str(size))
    values += (
        width % 32 == height % 32 == 0,
        width == height,
        1 not in (width, height),
        count == 0,
        str(len(shape)),
        len(shape),
    )
    values += (count, _alignment(count), math.prod(shape[:-1]), _alignment(math.prod(shape[:-1])))
    values += (math.prod(shape[:-2]), *shape[:-2])
    return zip(_shape_features(path, params, len(shape)), values, strict=True)


def _of(path: str) -> str:
    return "" if path == "shape" else f" of {path}"


@cache
def _shape_features(path: str, params: tuple[str, ...], rank: int) -> list[Feature]:
    of, features = _of(path), []
    for name in (each + of for each in _LAST.values()):
        features += _divisor_features(name, params, 0)
        features += [Feature(name, params, 2, ordered=True), Feature(name, params, 3, lists=True)]
    both = f"the last two dimensions{of}"
    return [
        *features,
        _fact(f"the tensor{of}", "whole tiles", params, 2),
        Feature(f"{both} are equal", params, 3, denial=f"{both} differ"),
        Feature(f"neither of {both} is 1", params, 4, denial=f"one of {both} is 1"),
        _fact(f"the tensor{of}", "empty", params, 1),
        Feature(f"the rank{of}", params, 1),
        Feature(f"the rank{of}", params, 1, ordered=True),
        Feature(ELEMENT_COUNT + of, params, 2, ordered=True),
        Feature(ELEMENT_COUNT + of, params, 3, ordered=True, form="alignment"),
        Feature(f"the number of rows{of}", params, 4.5, ordered=True),
        Feature(f"the number of rows{of}", params, 4.5, ordered=True, form="alignment"),
        Feature(f"the batch size{of}", params, 4, ordered=True),
        *(Feature(f"dimension {at}{of}", params, 5, ordered=True) for at in range(rank - 2)),
    ]


@cache
def _having(subject: str, what: str, params: tuple[str, ...], cost: float) -> Feature:
    denial = f"no input has {what}" if len(params) > 1 else f"{subject} has no {what}"
    return Feature(f"{subject} has {what}", params, cost, denial=denial)


def _of_spans(subject: str, params: tuple[str, ...], spans: Sequence[Span], cost: float) -> Readings:
    low, high = min(each.finite[0] for each in spans), max(each.finite[1] for each in spans)
    specials = [value for each in spans for value in each.specials]
    infinite, nan = any(map(math.isinf, specials)), any(map(math.isnan, specials))
    zero = Feature(f"{subject} holds zero", params, cost + 0.3, denial=f"{subject} leaves out zero")
    yield zero, any(each.holds_zero for each in spans)
    for what, extra, holds in (
        ("infinities", 0.4, infinite),
        ("NaN", 0.4, nan),
        ("infinities or NaN", 0.8, infinite or nan),
        ("+inf", 1.5, math.inf in specials),
        ("-inf", 1.5, -math.inf in specials),
        ("special values", 2, bool(specials)),
        ("negative values", 0.9, low < 0 or -math.inf in specials),
        ("values with the top bit set", 1, type(high) is int and 2**31 < high <= 2**32),
    ):
        yield _having(subject, what, params, cost + extra), holds
    yield Feature(f"the top of {subject}", params, cost + 0.5, ordered=True), float(high)
    yield Feature(f"the bottom of {subject}", params, cost + 0.6, ordered=True), float(low)
    yield Feature(f"the magnitude of {subject}", params, cost + 0.7, ordered=True), float(max(-low, high))
    mean = Feature(f"the mean of {subject}", params, cost + 0.8, ordered=True, form="offset")
    yield mean, float(max(each.offset for each in spans))


def band_features(axes: Mapping[str, str], spans: Mapping[str, Span], bands: Sequence[Band]) -> Readings:
    """Whether each range, and any, reaches into each band."""
    for band in bands:
        reach = {path: span.expected(band, 1, BLUR) > 0 for path, span in spans.items()}
        yield from ((_having(path, str(band), (axes[path],), 0), each) for path, each in reach.items())
        if len(axes) > 1:
            yield _having("an input", str(band), tuple(axes.values()), 0.5), any(reach.values())


def comparable(path: str, value: Any) -> tuple[str, Any] | None:
    """If the part is one to compare with others of its kind: that kind, and what is compared."""
    if is_shape(path, value):
        return None if "shard" in path else ("shapes", value)
    if is_range(path):
        return ("ranges", span) if (span := Span.of(value)) else None
    if type(value) is int:
        return "sizes", value
    return ("dtypes", value) if is_dtype(path) and isinstance(value, str) else None


def features_across(kind: str, axes: Mapping[str, str], values: Mapping[str, Any]) -> Readings:
    """The features of a vector's parts of one kind together. `axes` has the axis of every such path."""
    params = tuple(dict.fromkeys(axes.values()))
    pairs = [
        (one, other, tuple(dict.fromkeys((axes[one], axes[other]))))
        for one, other in (combinations(values, 2) if len(axes) <= _MAX_PAIRED else ())
    ]
    if kind == "ranges":
        yield from _of_spans("an input", params, list(values.values()), 0.5) if values else ()
        return
    if kind == "sizes":
        for one, other, pair in pairs:
            yield from _of_two_sizes(one, other, pair, values[one], values[other], 2.5)
            product = values[one] * values[other]
            yield Feature(f"{one} times {other}", pair, 5, ordered=True), product
            yield (
                Feature(f"{one} times {other}", pair, 5, ordered=True, form="alignment"),
                _alignment(product),
            )
        return
    shown = {show(value) for value in values.values()}
    yield Feature(f"the {kind} are mixed", params, 1, denial=f"the {kind} are all equal"), len(shown) > 1
    for one, other, pair in pairs if len(axes) > 2 else ():
        feature = _differing(one, other, pair, 2.5)
        yield feature, values[one] != values[other]
    for dtype in shown if kind == "dtypes" else ():
        subject = listing(list(axes), "or")
        yield Feature(f"{subject} is {dtype}", params, 2.5, denial=f"no dtype is {dtype}"), True
    if kind == "shapes" and values:
        yield from _of_broadcasts(axes, params, values)
        for one, other, pair in pairs:
            counts = math.prod(values[one]), math.prod(values[other])
            yield from _of_two_sizes(f"the size of {one}", f"that of {other}", pair, *counts, 3)
            for at, name in _LAST.items():
                sizes = [1, 1, *values[one]][at], [1, 1, *values[other]][at]
                yield from _of_two_sizes(name + _of(one), f"that of {other}", pair, *sizes, 2)


@cache
def _comparisons(one: str, other: str, params: tuple[str, ...], cost: float) -> list[Feature]:
    return [
        _differing(one, other, params, cost),
        Feature(f"{one} exceeds {other}", params, cost + 0.5, denial=f"{one} is at most {other}"),
        Feature(f"{one} is less than {other}", params, cost + 0.5, denial=f"{one} is at least {other}"),
    ]


def _of_two_sizes(one: str, other: str, params: tuple[str, ...], a: int, b: int, cost: float) -> Readings:
    return zip(_comparisons(one, other, params, cost), (a != b, a > b, a < b), strict=True)


def _of_broadcasts(axes: Mapping[str, str], params: tuple[str, ...], shapes: Mapping[str, Any]) -> Readings:
    ranks = set(map(len, shapes.values()))
    rank = max(ranks)
    yield Feature("the ranks differ", params, 1.5, denial="the ranks are equal"), len(ranks) > 1
    yield Feature("the highest rank", params, 1.5, ordered=True), rank
    padded = {path: [1] * (rank - len(shape)) + list(shape) for path, shape in shapes.items()}
    full = list(map(max, zip(*padded.values(), strict=True)))
    along = {
        path: {at for at in range(-rank, 0) if shape[at] == 1 < full[at]} for path, shape in padded.items()
    }
    for path, dimensions in [*along.items(), ("an input", set().union(*along.values()))]:
        own = (axes[path],) if path in axes else params
        if dimensions:
            yield _fact(path, "broadcast", own, 0.8), True
        if min(dimensions, default=0) < -2:
            yield _fact(path, "broadcast along a batch dimension", own, 2), True
        for at in dimensions:
            yield (
                _fact(
                    path,
                    f"broadcast along {_LAST.get(at, f'dimension {at}')}",
                    own,
                    1.5 if at in _LAST else 3,
                ),
                True,
            )


def listing(words: list[str], conjunction: str, most: int = 8) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)
