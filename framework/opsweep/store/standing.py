"""Which results are a vector's latest: the one rule behind every store's `latest` flag.

A failure stands until a later run answers it, with code that has replaced the failing code for good.
Any other result stands while its run is the vector's newest, and no other run's failure stands beside it.
What a branch or an uncommitted edit changes in that depends on who asks: see `opsweep.query.standpoint`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, TypeVar

from opsweep.model import FAILURES, Kind, Result, Run, Status


class Contender(NamedTuple):
    """As much of a result as the rule needs."""

    run_id: str
    vector_id: str
    repeat: int
    tag: str
    backend: str
    arch: str
    status: Status
    kind: Kind | None
    data_seed: int | None
    time: float
    latest: bool


_R = TypeVar("_R", Contender, Result)
_UNKNOWN = Run("", 0.0)


def standing(
    results: Iterable[_R], runs: Mapping[str, Run], outdates: Callable[[Run, Run], bool] = Run.succeeds
) -> Iterator[_R]:
    """`outdates` says whether a run's answer counts against an earlier run's failure."""
    cases: dict[tuple[str, str, str], list[_R]] = {}
    for each in sorted(results, key=attrgetter("time", "run_id"), reverse=True):
        cases.setdefault((each.vector_id, each.tag, each.backend), []).append(each)
    for newest_first in cases.values():
        yield from _of_one_vector(newest_first, runs, outdates)


def wrongly_flagged(found: Sequence[Contender], runs: Mapping[str, Run]) -> list[Contender]:
    latest = set(standing(found, runs))
    return [each for each in found if each.latest != (each in latest)]


def _of_one_vector(
    newest_first: list[_R], runs: Mapping[str, Run], outdates: Callable[[Run, Run], bool]
) -> Iterator[_R]:
    def run(result: _R) -> Run:
        return runs.get(result.run_id, _UNKNOWN)

    def competes(later: _R, earlier: _R) -> bool:
        return earlier.arch in ("", later.arch) and run(later).is_of(run(earlier).project)

    def settles(later: _R, failure: _R) -> bool:
        # A vector is ruled out before its device is open, which may leave the architecture unknown.
        is_there = failure.arch in ("", later.arch) or (later.kind == "invalid" and not later.arch)
        is_rival = later.run_id != failure.run_id and run(later).is_of(run(failure).project)
        return is_there and is_rival and outdates(run(later), run(failure))

    failures: list[_R] = []
    # A vector that its sweep rules out has left the suite, whatever its data.
    invalid: list[_R] = []
    # Under None are all of them: any verdict settles a failure whose data is unknown.
    verdicts: dict[int | None, list[_R]] = {}
    for each in newest_first:
        answers = chain(verdicts.get(each.data_seed, ()), invalid)
        if each.status in FAILURES and not any(settles(other, each) for other in answers):
            failures.append(each)
        if each.status != "NOT_RUN":
            for seed in {each.data_seed, None}:
                verdicts.setdefault(seed, []).append(each)
        elif each.kind == "invalid":
            invalid.append(each)
    yield from failures
    for each in newest_first:
        if each.status in FAILURES:
            continue
        if each.run_id == next(other.run_id for other in newest_first if competes(other, each)):
            place = (each.arch, run(each).project)
            beside = (other for other in failures if (other.arch, run(other).project) == place)
            if all(other.run_id == each.run_id for other in beside):
                yield each
