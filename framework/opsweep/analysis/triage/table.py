"""One module's cases as numbers. A feature is worked out once for each value of its axis, not each case."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import count, repeat
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import msgspec
import numpy as np

from opsweep.analysis.parts import parts, read
from opsweep.analysis.triage.features import Feature, band_features, comparable, features_across, features_of
from opsweep.analysis.triage.spans import Band
from opsweep.model import Result

_FACTS = ("backend", "arch")
_KINDS = ("dtypes", "shapes", "ranges", "sizes")
_MOST_COMBINATIONS = 5000
"""Past that many, sizes and ranges are not compared with each other, which would take seconds."""
_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_NOTHING = msgspec.Raw()


class Column(NamedTuple):
    source: int
    values: list[Any]
    """The feature's values, sorted."""
    of_code: np.ndarray
    """For each code of the source, an index into `values`."""


class _Value(NamedTuple):
    readings: list[tuple[Feature, Any]]
    comparable: dict[str, dict[str, Any]]
    """Its dtypes, shapes, ranges and sizes, by kind and path."""


@lru_cache(maxsize=8192)
def _value(axis: str, text: bytes) -> _Value:
    value = _Value([], {})
    for path, part in parts(axis, read(text.decode())) if text else ():
        value.readings.extend(features_of(axis, path, part))
        if found := comparable(path, part):
            value.comparable.setdefault(found[0], {})[path] = found[1]
    return value


def _split(params: str) -> dict[str, Any]:
    """The stored text of each value."""
    try:
        return _decode(params)
    except msgspec.DecodeError:  # it refuses a lone surrogate, which Python's strings allow
        return {
            name: json.dumps(value, separators=(",", ":")).encode()
            for name, value in json.loads(params).items()
        }


def factorize(items: Iterable[Hashable]) -> tuple[np.ndarray, list[Any]]:
    """A code for each item, and the distinct items in order of appearance."""
    codes: defaultdict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(codes.__getitem__, items), np.intp), list(codes)


class Table:
    """A row a case. A source is an axis, a fact of the run, or several axes together."""

    def __init__(self, cases: Sequence[Result], bands: Sequence[Band] | None = None) -> None:
        """`bands` are those that trials found, and None where there were no trials."""
        self._is_tested = bands is not None
        self.columns: dict[Feature, Column] = {}
        self.sources: list[np.ndarray] = []
        vectors = [_split(case.params) for case in cases]
        alike: dict[str, dict[str, tuple[int, list[dict[str, Any]]]]] = {each: {} for each in _KINDS}
        self._together: dict[str, tuple[np.ndarray, list[dict[str, Any]]]] = {}
        for axis in dict.fromkeys(axis for names in dict.fromkeys(map(tuple, vectors)) for axis in names):
            codes, texts = factorize(map(bytes, map(methodcaller("get", axis, _NOTHING), vectors)))
            values = [_value(axis, text) for text in texts]
            for kind, found in alike.items():
                if any(kind in each.comparable for each in values):
                    found[axis] = len(self.sources), [each.comparable.get(kind, {}) for each in values]
            self._add(codes, [each.readings for each in values])
        for fact in _FACTS:
            codes, names = factorize(map(attrgetter(fact), cases))
            self._add(codes, [[(Feature(fact, (fact,), 0.1), name or "unknown")] for name in names])
        for kind, found in alike.items():
            self._add_across(kind, found, bands or () if kind == "ranges" else (), len(cases))

    def _add(self, codes: np.ndarray, readings: Sequence[Sequence[tuple[Feature, Any]]]) -> None:
        # Most values of an axis have the same features, so they are turned into columns together.
        alike: dict[tuple[Feature, ...], list[tuple[Any, ...]]] = {}
        for code, each in enumerate(readings):
            features, values = zip(*each, strict=True) if each else ((), ())
            alike.setdefault(features, []).append((code, *values))
        by_feature: dict[Feature, dict[int, Any]] = {}
        for features, rows in alike.items():
            theirs, *columns = zip(*rows, strict=True)
            for feature, values in zip(features, columns, strict=True):
                if self._is_tested or not feature.is_far_fetched:
                    by_feature.setdefault(feature, {}).update(zip(theirs, values, strict=True))
        # An axis that holds None here and a tuple there has a feature for each, and is unset in neither.
        as_text: dict[str, dict[int, Any]] = {}
        for feature, known in by_feature.items():
            if not (feature.ordered or feature.denial):
                by_feature[feature] = as_text.setdefault(feature.name, known)
                by_feature[feature].update(known)
        for feature, known in by_feature.items():
            by_code: list[Any] = list(map(known.get, range(len(readings)), repeat(feature.absent)))
            position = dict(zip(sorted(set(by_code)), count()))
            of_code = np.fromiter(map(position.__getitem__, by_code), np.intp)
            self.columns[feature] = Column(len(self.sources), list(position), of_code)
        self.sources.append(codes)

    def _add_across(
        self, kind: str, found: dict[str, tuple[int, list[dict[str, Any]]]], bands: Sequence[Band], rows: int
    ) -> None:
        axes = {path: axis for axis, (_, picked) in found.items() for each in picked for path in each}
        columns = [self.sources[at].tolist() for at, _ in found.values()]
        codes, together = factorize(zip(*columns, strict=True) if found else repeat((), rows))
        values = [
            {
                path: value
                for code, (_, picked) in zip(row, found.values(), strict=True)
                for path, value in picked[code].items()
            }
            for row in together
        ]
        self._together[kind] = codes, values
        if len(axes) > 1 and (kind in ("dtypes", "shapes") or len(values) <= _MOST_COMBINATIONS):
            self._add(codes, [list(features_across(kind, axes, each)) for each in values])
        if bands:
            self._add(codes, [list(band_features(axes, each, bands)) for each in values])

    def parts(self, kind: str) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """A code for each row, and for each code its parts of one kind, by path."""
        return self._together[kind]

    def values(self, feature: Feature, rows: np.ndarray) -> np.ndarray:
        """For each row, an index into the column's values."""
        column = self.columns[feature]
        return column.of_code[self.sources[column.source][rows]]
