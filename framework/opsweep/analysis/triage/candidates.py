"""Every condition that could come next in a rule, counted at once.

The values of a feature are put in order: by size for a threshold, by their share of failures for a set.
The best condition is then a prefix of some order, so one cumulative sum counts what each would cover.
"""

import math
from typing import NamedTuple

import numpy as np

from opsweep.analysis.triage.features import Feature
from opsweep.analysis.triage.table import Table


class Literal(NamedTuple):
    """A condition, in the table's own numbers."""

    feature: Feature
    chosen: frozenset[int]
    bits: float


class Counts(NamedTuple):
    """An entry a candidate."""

    hits: np.ndarray
    misses: np.ndarray
    bits: np.ndarray
    order: np.ndarray
    unseen: np.ndarray
    """How many values, which none of the rows has, join its set because that is shorter to say."""


class Candidates:
    def __init__(self, table: Table, rows: np.ndarray, lists: bool = True) -> None:
        self._table = table
        self._log_factorial = np.append(0, np.log2(np.arange(1, len(table.sources[0]) + 2)).cumsum())
        present = [np.flatnonzero(np.bincount(codes[rows])) for codes in table.sources]
        varied = {
            feature: column
            for feature, column in table.columns.items()
            if (lists or not feature.lists) and np.ptp(column.of_code[present[column.source]])
        }
        self.features = list(varied)
        self._sources = sorted({column.source for column in varied.values()})
        if not varied:
            return
        starts = np.cumsum([0] + [int(table.sources[source].max()) + 1 for source in self._sources])
        self._code_start, self._code_count = dict(zip(self._sources, starts, strict=False)), int(starts[-1])
        sizes = np.array([len(column.values) for column in varied.values()])
        firsts = np.cumsum(sizes) - sizes
        self._from = np.concatenate(
            [self._code_start[each.source] + np.arange(len(each.of_code)) for each in varied.values()]
        )
        self._to = np.concatenate(
            [at + each.of_code for at, each in zip(firsts, varied.values(), strict=True)]
        )

        # A segment is one order of one feature's values: 0 by share, 1 rising, -1 falling.
        segments = [
            (at, way) for at, each in enumerate(varied) for way in ((1, -1) if each.ordered else (0,))
        ]
        self._feature_of, ways = np.array(segments).T
        lengths = sizes[self._feature_of]
        self.starts = np.cumsum(lengths) - lengths
        self.segment = np.repeat(np.arange(len(segments)), lengths)
        self._value = np.arange(len(self.segment)) - self.starts[self.segment]
        self._slot = firsts[self._feature_of][self.segment] + self._value
        self._size, self._way = lengths[self.segment], ways[self.segment]
        naming = 1 + math.log2(len({feature.params[0] for feature in varied}))
        self._base = naming + np.array([each.cost for each in varied])[self._feature_of][self.segment]
        self._sets, self._bits = np.flatnonzero(self._way == 0), self._base + np.log2(self._size - 1) + 1.1
        self._bits[self._sets] = self._base[self._sets] + self._set_bits(self._sets)

    def log_choose(self, total: np.ndarray | int, some: np.ndarray | int) -> np.ndarray:
        factorial = self._log_factorial
        return np.asarray(factorial[total] - factorial[some] - factorial[total - some])

    def encode(self, wanted: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
        """What `count` takes rows of: the wanted rows, then the others."""
        rows = np.concatenate([wanted, unwanted])
        codes = np.stack([self._table.sources[at][rows] + self._code_start[at] for at in self._sources], 1)
        codes[len(wanted) :] += self._code_count
        return codes

    def count(self, codes: np.ndarray, generous: bool) -> Counts:
        """`generous` takes unseen values into a set where that makes no difference to its length."""
        by_code = np.bincount(codes.ravel(), minlength=2 * self._code_count).reshape(2, -1)
        hits, misses = (
            np.bincount(self._to, each[self._from]).astype(np.intp)[self._slot] for each in by_code
        )
        seen = hits + misses
        share = np.where(seen, hits / np.maximum(seen, 1), -1)
        order = np.lexsort((np.where(self._way, self._way * self._value, -share), self.segment))
        bits, unseen, sets = self._bits.copy(), np.zeros_like(order), self._sets
        unseen[sets] = np.add.reduceat(seen == 0, self.starts)[self.segment[sets]]
        sets = sets[unseen[sets] > 0]
        within = self._base[sets] + self._set_bits(sets, unseen[sets])
        widen = within < bits[sets] + (1e-6 if generous else -1e-6)
        bits[sets[widen]], unseen[sets[~widen]] = within[widen], 0
        # The last value of a prefix must add a hit, or a shorter prefix does better.
        hits = hits[order]
        bits[hits == 0] = np.inf
        return Counts(self._running(hits), self._running(misses[order]), bits, order, unseen)

    def _set_bits(self, at: np.ndarray, more: np.ndarray | int = 0) -> np.ndarray:
        size = self._size[at]
        taken = np.minimum(self._value[at] + 1 + more, size)
        return np.asarray(self.log_choose(size, taken) + np.log2(np.minimum(taken, size - taken).clip(1)))

    def _running(self, counts: np.ndarray) -> np.ndarray:
        sums = counts.cumsum()
        return np.asarray(sums - (sums - counts)[self.starts][self.segment])

    def literal(self, counts: Counts, at: int) -> Literal:
        start, end = at - self._value[at], at - self._value[at] + self._size[at]
        places = np.concatenate([counts.order[start : at + 1], counts.order[end - counts.unseen[at] : end]])
        feature = self.features[self._feature_of[self.segment[at]]]
        return Literal(feature, frozenset(self._value[places].tolist()), float(counts.bits[at]))
