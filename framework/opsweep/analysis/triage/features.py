"""What a rule can speak of: the axes, the facts of the run, and what follows from their values."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import combinations
from typing import Any

from msgspec import Struct

from opsweep.analysis.parts import is_dtype, is_range, is_shape
from opsweep.errors import InputError
from opsweep.inputs import parse_range
from opsweep.values import show

UNSET = "unset"
ELEMENT_COUNT = "the element count"
_SHARDING = re.compile(r"(height|width|block)[_ ]?sharded|'strategy': '(?:\w+\.)?(\w+)", re.IGNORECASE)
_MAX_PAIRED = 4


class Feature(Struct, frozen=True, cache_hash=True):
    """Its values are text; or numbers, if it is `ordered`; or truth values, if it has a `denial`."""

    name: str
    params: tuple[str, ...]
    """The axes that it is read from."""
    cost: float = 0
    """In bits, over that of naming an axis. Of two rules that fit alike, the cheaper reads better."""
    ordered: bool = False
    denial: str = ""

    @property
    def absent(self) -> Any:
        """Its value where a vector lacks the axis."""
        return -math.inf if self.ordered else False if self.denial else UNSET


Readings = Iterator[tuple[Feature, Any]]


@cache
def _fact(subject: str, claim: str, params: tuple[str, ...], cost: float) -> Feature:
    return Feature(f"{subject} is {claim}", params, cost, denial=f"{subject} is not {claim}")


def features_of(axis: str, path: str, value: Any) -> Readings:
    """The features of one part of an axis's value."""
    params, nested = (axis,), float(path != axis)
    whole = isinstance(value, dict | list | tuple) and not is_range(path)
    # "These three shapes" fits anything and explains nothing, so it must come last.
    yield Feature(path, params, nested + 5 if whole else nested), show(value)
    if is_shape(path, value):
        yield from _of_shape(path, params, value)
    elif is_range(path):
        yield from _of_range(path, params, value)
    elif type(value) in (int, float) and value == value:
        yield Feature(path, params, nested, ordered=True), value
        for unit in (16, 32) if type(value) is int else ():
            yield _fact(path, f"a multiple of {unit}", params, 2 + nested + unit / 320), value % unit == 0
    elif "mem" in path.rpartition(".")[2] and value is not None:
        found = _SHARDING.search(show(value))
        yield _fact(path, "sharded", params, 0.3), bool(found)
        way = (found[1] or found[2]).lower().removesuffix("_sharded") if found else "none"
        yield Feature(f"the sharding of {path}", params, 1), way
        yield _fact(path, "in L1", params, 1), bool(found) or "l1" in show(value).lower()


def _of_shape(path: str, params: tuple[str, ...], shape: list[int]) -> Readings:
    *_, height, width = 1, 1, *shape
    values: list[Any] = []
    for size in (width, height):
        values += (size % 16 == 0, size % 32 == 0, size % 2 == 0, size, str(size))
    values += (width % 32 == height % 32 == 0, str(len(shape)), len(shape))
    values += (math.prod(shape), math.prod(shape[:-2]), *shape[:-2])
    return zip(_shape_features(path, params, len(shape)), values, strict=True)


@cache
def _shape_features(path: str, params: tuple[str, ...], rank: int) -> list[Feature]:
    of, features = "" if path == "shape" else f" of {path}", []
    for name in (f"the last dimension{of}", f"the next-to-last dimension{of}"):
        features += [
            _fact(name, "a multiple of 16", params, 0.55),  # where both fit, it blames fewer shapes
            _fact(name, "a multiple of 32", params, 0.6),
            _fact(name, "even", params, 3),
            Feature(name, params, 2, ordered=True),
            Feature(name, params, 3),
        ]
    return [
        *features,
        _fact(f"the tensor{of}", "whole tiles", params, 2),
        Feature(f"the rank{of}", params, 1),
        Feature(f"the rank{of}", params, 1, ordered=True),
        Feature(ELEMENT_COUNT + of, params, 2, ordered=True),
        Feature(f"the batch size{of}", params, 4, ordered=True),
        *(Feature(f"dimension {at}{of}", params, 5, ordered=True) for at in range(rank - 2)),
    ]


def _of_range(path: str, params: tuple[str, ...], value: Any) -> Readings:
    try:
        inputs = parse_range(value)
    except InputError:  # a module with its own `run` may mean something else by the name
        return
    low, high = inputs.bounds
    yield Feature(f"{path} holds zero", params, 0.3, denial=f"{path} leaves out zero"), inputs.holds_zero
    yield Feature(f"{path} has special values", params, 1, denial=f"{path} is ordinary"), inputs.share > 0
    yield Feature(f"the top of {path}", params, 0.5, ordered=True), high
    yield Feature(f"the bottom of {path}", params, 0.6, ordered=True), low


def comparable(path: str, value: Any) -> str | None:
    """`dtypes` or `shapes`, if the part is one to compare with others of its kind."""
    if is_shape(path, value):
        return None if "shard" in path else "shapes"
    return "dtypes" if is_dtype(path) and isinstance(value, str) else None


def features_across(kind: str, axes: Mapping[str, str], values: Mapping[str, Any]) -> Readings:
    """The features of a vector's dtypes, or shapes, together. `axes` has the axis of every such path."""
    params, shown = tuple(dict.fromkeys(axes.values())), {show(value) for value in values.values()}
    yield Feature(f"the {kind} are mixed", params, 1, denial=f"the {kind} are all equal"), len(shown) > 1
    for one, other in combinations(values, 2) if 2 < len(axes) <= _MAX_PAIRED else ():
        pair = tuple(dict.fromkeys((axes[one], axes[other])))
        feature = Feature(f"{one} differs from {other}", pair, 2.5, denial=f"{one} equals {other}")
        yield feature, values[one] != values[other]
    for dtype in shown if kind == "dtypes" else ():
        subject = listing(list(axes), "or")
        yield Feature(f"{subject} is {dtype}", params, 2.5, denial=f"no dtype is {dtype}"), True


def listing(words: list[str], conjunction: str, most: int = 8) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if len(words) > 1 else "".join(words)
