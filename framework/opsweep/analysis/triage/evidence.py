"""One module's results, as cases that speak for or against a rule."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from opsweep.analysis.signature import Signature, signature
from opsweep.analysis.triage.features import Feature
from opsweep.analysis.triage.spans import BLUR, Band, Span
from opsweep.analysis.triage.table import Table, factorize
from opsweep.model import Result

OP = Feature("op", ("op",))
Data = tuple[Span, ...]
_USUAL = 0.25
"""The share of a module's cases that makes their ranges usual ones."""
_SURE = 10
"""With this many elements expected in a band, a tensor has none there once in 22,000 times."""


class Evidence:
    """A module's results. A case is a vector on one backend and architecture, whatever its seeds."""

    def __init__(
        self, results: Sequence[Result], weights: np.ndarray, bands: Sequence[Band] | None = None
    ) -> None:
        self.results, self.weights, self.bands = results, weights, bands
        self.case_of, _ = factorize([(each.vector_id, each.backend, each.arch) for each in results])
        self.firsts = firsts = np.unique(self.case_of, return_index=True)[1]
        self.case_weights = weights[firsts]
        self.table = Table([results[at] for at in firsts.tolist()], bands)
        by_signature: dict[Signature, list[int]] = {}
        for at, each in enumerate(results):
            if each.failed:
                by_signature.setdefault(signature(each), []).append(at)
        self.failures = {key: np.array(members) for key, members in by_signature.items()}
        self._failed, self._finished = np.zeros((2, len(firsts)), bool)
        for key, members in self.failures.items():
            self._failed[self.case_of[members]] = True
            self._finished[self.case_of[members]] |= key.finished

    def cases(self, members: np.ndarray) -> np.ndarray:
        return np.unique(self.case_of[members])

    def clear_of(self, key: Signature, members: np.ndarray) -> np.ndarray:
        """The cases that surely lack a fault. Another failure may hide it, unless the op got further."""
        clear = ~self._failed | (self._finished & (not key.finished))
        clear[self.case_of[members]] = False
        return np.flatnonzero(clear)

    def ops(self, cases: np.ndarray) -> np.ndarray:
        return np.array(self.table.columns[OP].values)[self.table.values(OP, cases)]

    @cached_property
    def data(self) -> list[Data]:
        """For each case, its ranges."""
        codes, spans = self.table.parts("ranges")
        distinct = [tuple(each.values()) for each in spans]
        return [distinct[each] for each in codes.tolist()]

    @cached_property
    def usual_data(self) -> set[Data]:
        codes, spans = self.table.parts("ranges")
        return {tuple(spans[at].values()) for at in np.flatnonzero(np.bincount(codes) >= _USUAL * len(codes))}

    @cached_property
    def has_usual_data(self) -> np.ndarray:
        codes, spans = self.table.parts("ranges")
        return np.array([tuple(each.values()) in self.usual_data for each in spans])[codes]

    @cached_property
    def _elements(self) -> np.ndarray:
        codes, shapes = self.table.parts("shapes")
        return np.array([max(map(math.prod, each.values()), default=1000) for each in shapes], float)[codes]

    @cached_property
    def is_blank(self) -> np.ndarray:
        """Whether there are no finite values to get wrong, or only zeros."""
        codes, spans = self.table.parts("ranges")
        zeros = [any(span.finite == (0, 0) and not span.specials for span in each.values()) for each in spans]
        firsts = (self.results[at] for at in self.firsts.tolist())
        measured = np.array([each.atol is not None or each.pcc is not None for each in firsts], bool)
        # Where no pass has an error on record, the module doesn't measure one.
        has_errors = any(each.atol is not None and not each.failed for each in self.results)
        return np.asarray((self._elements == 0) | np.array(zeros)[codes] | (~measured & has_errors))

    @cached_property
    def is_a_matter_of_luck(self) -> np.ndarray:
        """Whether the data may or may not have had a value in a band."""
        unsure = np.zeros(len(self.firsts), bool)
        for band in self.bands or ():
            for case, (data, count) in enumerate(zip(self.data, self._elements.tolist(), strict=True)):
                may = any(each.expected(band, count, BLUR) > 0 for each in data)
                unsure[case] |= may and not any(each.expected(band, count, -BLUR) >= _SURE for each in data)
        return unsure
