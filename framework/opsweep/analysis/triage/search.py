"""The shortest rule that separates failing cases from passing ones.

"Shortest" is in bits: those that spell the rule, and those that list the cases which it gets wrong. A rule
must take fewer than a bare list of the failures, so noise earns none, and a flaky case no clause of its own.
An OR of ANDs is sought for the failures and for the passes; the second, negated, is an AND of ORs.
"""

import math
from collections.abc import Iterator

import numpy as np

from opsweep.analysis.triage.candidates import Candidates, Literal
from opsweep.analysis.triage.rules import Condition, Rule
from opsweep.analysis.triage.table import Table

Term = tuple[Literal, ...]

_SAMPLE = 2500
"""Of each side, for the search. Its rule is then refined on all the cases."""
_BEAM = 3
_MAX_CONDITIONS = 5
_MAX_TERMS = 6
_TERM_BITS = 1.5
_CHEAPEST_BITS = 2
_STRICT_BITS = 3.0
"""What a wrong case adds to a term in the search for clean ones."""
_NOISE = 0.05
_INEXACT_BITS = 3
_MARGIN_BITS = 4
"""What a rule with exceptions must save. Chance saves that much at most one time in sixteen."""
_FEW_CASES, _FEW_CASES_BITS = 48, 5
"""Few cases can't pay for any rule, yet a short one that fits them all is worth telling."""


def find_rule(table: Table, failing: np.ndarray, passing: np.ndarray, lists: bool = True) -> Rule | None:
    """Without `lists`, it names no sizes, shapes or ranges one by one."""
    if not len(passing):
        return Rule()
    candidates = Candidates(table, np.concatenate([failing, passing]), lists)
    if not candidates.features:
        return None
    shuffle = np.random.default_rng(0).permutation
    sample = [rows if len(rows) <= _SAMPLE else shuffle(rows)[:_SAMPLE] for rows in (failing, passing)]
    searches = [_Search(table, candidates, sample[0], sample[1], negated) for negated in (False, True)]
    best, terms, bits = searches[0], [], math.inf
    for strictness, search in ((each, search) for each in (_STRICT_BITS, 0) for search in searches):
        found = search.refine(search.cover(strictness))
        if search.bits(found) < bits - 1e-6:
            best, terms, bits = search, found, search.bits(found)
        # Only a rule of several terms can have a shorter negated form.
        if best.is_close(terms) and (search.negated or len(terms) == 1):
            break
    if max(len(failing), len(passing)) > _SAMPLE:
        best = _Search(table, candidates, failing, passing, best.negated)
        terms = terms if best.is_exact(terms) else best.refine(terms)
    return best.rule(terms) if best.convinces(terms) else None


class _Search:
    """For terms that cover the failures, or if `negated`, the passes."""

    def __init__(
        self, table: Table, candidates: Candidates, failing: np.ndarray, passing: np.ndarray, negated: bool
    ) -> None:
        self._table, self._candidates, self.negated = table, candidates, negated
        wanted, unwanted = (passing, failing) if negated else (failing, passing)
        self._rows, self._codes = np.concatenate([wanted, unwanted]), candidates.encode(wanted, unwanted)
        self._wanted, self._unwanted = len(wanted), len(unwanted)
        self._allowance = _FEW_CASES_BITS * (len(self._rows) <= _FEW_CASES)
        self._masks: dict[Literal, np.ndarray] = {}

    def _mask(self, term: Term) -> np.ndarray:
        mask = np.ones(len(self._rows), bool)
        for literal in term:
            if literal not in self._masks:
                chosen = np.zeros(len(self._table.columns[literal.feature].values), bool)
                chosen[list(literal.chosen)] = True
                self._masks[literal] = chosen[self._table.values(literal.feature, self._rows)]
            mask &= self._masks[literal]
        return mask

    def _covered(self, terms: list[Term]) -> np.ndarray:
        covered = np.zeros(len(self._rows), bool)
        for term in terms:
            covered |= self._mask(term)
        return covered

    def _tally(self, mask: np.ndarray) -> tuple[int, int]:
        return int(np.count_nonzero(mask[: self._wanted])), int(np.count_nonzero(mask[self._wanted :]))

    def _error_bits(self, hits: np.ndarray, misses: np.ndarray, wanted: int, unwanted: int) -> np.ndarray:
        choose, left = self._candidates.log_choose, wanted - hits
        bits = choose(hits + misses, misses) + choose(wanted + unwanted - hits - misses, left)
        bits += np.log2((1.0 + misses) * (1 + left)) + (_INEXACT_BITS + self._allowance) * np.sign(
            misses + left
        )
        # Covering the wrong side would be as short, and say the opposite.
        return np.where(hits * unwanted >= misses * wanted, bits, np.inf)

    def bits(self, terms: list[Term]) -> float:
        hits, misses = np.array(self._tally(self._covered(terms)))
        return float(self._error_bits(hits, misses, self._wanted, self._unwanted)) + sum(map(_bits, terms))

    def is_exact(self, terms: list[Term]) -> bool:
        return self._tally(self._covered(terms)) == (self._wanted, 0)

    def is_close(self, terms: list[Term]) -> bool:
        hits, misses = self._tally(self._covered(terms))
        return self._wanted - hits + misses <= _NOISE * min(self._wanted, self._unwanted)

    def convinces(self, terms: list[Term]) -> bool:
        saved = self.bits([]) - self.bits(terms)
        if not self.is_exact(terms):
            return saved >= _MARGIN_BITS
        # Among derived features, some three can be found to fit almost anything.
        costs = [each.feature.cost for term in terms for each in term]
        is_short = len(costs) <= 2 or (len(costs) == 3 and sum(costs) < 1)
        return saved > self._allowance or is_short

    def cover(self, strictness: float) -> list[Term]:
        terms: list[Term] = []
        while (term := self._next_term(terms, strictness)) and self.bits([*terms, term]) < self.bits(terms):
            terms.append(term)
        return terms

    def _next_term(self, terms: list[Term], strictness: float) -> Term:
        """A beam search among the cases that the terms leave."""
        left = ~self._covered(terms)
        wanted, unwanted = self._tally(left)
        best: tuple[float, Term] = (math.inf, ())
        beam: list[tuple[float, Term]] = [(math.inf, ())] if wanted and len(terms) < _MAX_TERMS else []
        while beam:
            longer: dict[frozenset[Literal], tuple[float, Term]] = {}
            for before, term in beam:
                mask = left & self._mask(term)
                counts = self._candidates.count(self._codes.compress(mask, 0), self.negated)
                bits = (
                    self._error_bits(counts.hits, counts.misses, wanted, unwanted) + counts.bits + _bits(term)
                )
                bits[counts.misses == self._tally(mask)[1]] = np.inf
                strict = bits + strictness * counts.misses
                if strict[at := int(strict.argmin())] < best[0] - 1e-6:
                    best = strict[at], (*term, self._candidates.literal(counts, at))
                for at in self._leaders(np.where(counts.misses, bits, np.inf)):
                    spent = _bits(term) + counts.bits[at] + _CHEAPEST_BITS
                    at_best = spent + self._error_bits(counts.hits[at], np.array(0), wanted, unwanted)
                    promising = bits[at] < before or (strictness and at == bits.argmin())
                    if promising and len(term) + 1 < _MAX_CONDITIONS and at_best < best[0]:
                        grown = (*term, self._candidates.literal(counts, at))
                        longer.setdefault(frozenset(grown), (bits[at], grown))
            beam = sorted(longer.values(), key=lambda each: each[0])[:_BEAM]
        return best[1]

    def _leaders(self, bits: np.ndarray) -> list[int]:
        """The best candidates, each of another feature."""
        starts = self._candidates.starts
        least = np.minimum.reduceat(bits, starts)
        best = [at for at in np.argsort(least, kind="stable")[:_BEAM] if least[at] < np.inf]
        return [int(starts[at] + (bits[starts[at] :] == least[at]).argmax()) for at in best]

    def refine(self, terms: list[Term]) -> list[Term]:
        """Take any small change that shortens the whole, until none does."""
        while True:
            bits = self.bits(terms)
            shorter = next((each for each in self._changes(terms) if self.bits(each) < bits - 1e-6), None)
            if shorter is None:
                return terms
            terms = shorter

    def _changes(self, terms: list[Term]) -> Iterator[list[Term]]:
        for at, term in enumerate(terms):
            others = terms[:at] + terms[at + 1 :]
            yield others
            stems = [term[:cut] + term[cut + 1 :] for cut in range(len(term))]
            yield from ([*others, stem] for stem in stems if stem)
            covered = self._covered(others)
            hits, misses = self._tally(covered)
            for stem in [*stems, term]:
                counts = self._candidates.count(
                    self._codes.compress(~covered & self._mask(stem), 0), self.negated
                )
                bits = self._error_bits(
                    hits + counts.hits, misses + counts.misses, self._wanted, self._unwanted
                )
                if (bits := bits + counts.bits).min() < np.inf:
                    yield [*others, (*stem, self._candidates.literal(counts, int(bits.argmin())))]
        if term := self._next_term(terms, 0):
            yield [*terms, term]

    def rule(self, terms: list[Term]) -> Rule:
        """With conditions on axes first, and each kind in the order of the axes."""
        place = {each: (each.cost > 0, at) for at, each in enumerate(self._table.columns)}
        ordered = [sorted(term, key=lambda each: place[each.feature]) for term in terms]
        ordered.sort(key=lambda term: [place[each.feature] for each in term])
        return Rule.of(([self._condition(each) for each in term] for term in ordered), self.negated)

    def _condition(self, literal: Literal) -> Condition:
        condition = Condition.of(self._table, literal.feature, literal.chosen)
        return condition.negated() if self.negated else condition


def _bits(term: Term) -> float:
    return _TERM_BITS + sum(each.bits for each in term)
