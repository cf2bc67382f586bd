"""One module's cases as numbers. A feature is worked out once for each value of its axis, not each case."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from opsweep.analysis.parts import parts, read
from opsweep.analysis.triage.features import Feature, comparable, features_across, features_of
from opsweep.errors import InputError
from opsweep.model import Result

_FACTS = ("backend", "arch")
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_NOTHING = msgspec.Raw()


class Column(NamedTuple):
    source: int
    values: list[Any]
    """The feature's values, sorted."""
    of_code: np.ndarray
    """For each code of the source, an index into `values`."""


def factorize(items: Iterable[Hashable]) -> tuple[np.ndarray, list[Any]]:
    """A code for each item, and the distinct items in order of appearance."""
    codes: defaultdict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(codes.__getitem__, items), np.intp), list(codes)


class Table:
    """A row a case. A source is an axis, a fact of the run, or several axes together."""

    def __init__(self, cases: Sequence[Result]) -> None:
        self.columns: dict[Feature, Column] = {}
        self.sources: list[np.ndarray] = []
        try:
            vectors = [_split(case.params) for case in cases]
        except msgspec.DecodeError as error:
            raise InputError(f"can't read the stored parameters of {cases[0].module}: {error}") from None
        alike: dict[str, dict[str, tuple[int, list[dict[str, Any]]]]] = {"dtypes": {}, "shapes": {}}
        for axis in dict.fromkeys(axis for names in dict.fromkeys(map(tuple, vectors)) for axis in names):
            codes, texts = factorize([bytes(vector.get(axis, _NOTHING)) for vector in vectors])
            nested = [dict(parts(axis, read(text.decode()))) if text else {} for text in texts]
            for kind, found in alike.items():
                picked = [{p: v for p, v in each.items() if comparable(p, v) == kind} for each in nested]
                if any(picked):
                    found[axis] = len(self.sources), picked
            self._add(
                codes, [[r for part in each.items() for r in features_of(axis, *part)] for each in nested]
            )
        for fact in _FACTS:
            codes, names = factorize(map(attrgetter(fact), cases))
            self._add(codes, [[(Feature(fact, (fact,), 0.1), name or "unknown")] for name in names])
        for kind, found in alike.items():
            self._add_across(kind, found)

    def _add(self, codes: np.ndarray, readings: Sequence[Iterable[tuple[Feature, Any]]]) -> None:
        by_feature: dict[Feature, list[Any]] = {}
        for code, each in enumerate(readings):
            for feature, value in each:
                if feature not in by_feature:
                    by_feature[feature] = [feature.absent] * len(readings)
                by_feature[feature][code] = value
        for feature, by_code in by_feature.items():
            position = {value: at for at, value in enumerate(sorted(set(by_code)))}
            of_code = np.array([position[value] for value in by_code])
            self.columns[feature] = Column(len(self.sources), list(position), of_code)
        self.sources.append(codes)

    def _add_across(self, kind: str, found: dict[str, tuple[int, list[dict[str, Any]]]]) -> None:
        axes = {path: axis for axis, (_, picked) in found.items() for each in picked for path in each}
        if len(axes) > 1:
            codes, together = factorize(
                zip(*(self.sources[at].tolist() for at, _ in found.values()), strict=True)
            )
            values = (
                {
                    p: v
                    for code, (_, picked) in zip(row, found.values(), strict=True)
                    for p, v in picked[code].items()
                }
                for row in together
            )
            self._add(codes, [list(features_across(kind, axes, each)) for each in values])

    def values(self, feature: Feature, rows: np.ndarray) -> np.ndarray:
        """For each row, an index into the column's values."""
        column = self.columns[feature]
        return column.of_code[self.sources[column.source][rows]]
