"""Reading a bounded, fair sample of the selected results.

Vector ids are hashes, so the ids that start with certain digits are a random sample, which every store
can serve from its index. Each module's failures, and its other results, are sampled at a rate of their own:
a small module is read whole beside a huge one, and rare failures beside many passes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from opsweep.model import FAILURES, STATUSES, Result, Status
from opsweep.store import Count, Filter, Store
from opsweep.values import Where

MAX_FAILURES = 20_000
MAX_OTHERS = 30_000
FAILING: tuple[Status, ...] = (*FAILURES, "XFAIL")
_DIGITS = 4
_WHOLE = 16**_DIGITS


@dataclass(frozen=True)
class Sample:
    results: list[Result]
    weights: list[float]
    """How many results each one stands for."""


def read_sample(store: Store, chosen: Filter, where: Where, counted: Sequence[Count]) -> Sample:
    """`counted` are the counts of what `chosen` and `where` select."""
    sample = Sample([], [])
    others = tuple(status for status in STATUSES if status not in FAILING)
    strata = [(FAILURES, MAX_FAILURES), (("XFAIL",), MAX_FAILURES // 4), (others, MAX_OTHERS)]
    whole = sum(each.results for each in counted) <= MAX_FAILURES + MAX_OTHERS
    for statuses, limit in strata:
        sizes = Counter[str]()
        for each in counted:
            if each.status in statuses:
                sizes[each.module] += each.results
        present = tuple({each.status for each in counted}.intersection(statuses))
        quota = max(sizes.values(), default=0) if whole else _quota(sizes.values(), limit)
        found = list(_read(store, replace(chosen, statuses=present), where, sizes, quota))
        kept = Counter(each.module for each in found)
        sample.results.extend(found)
        sample.weights.extend(sizes[each.module] / kept[each.module] for each in found)
    return sample


def _quota(sizes: Iterable[int], limit: int) -> int:
    """The most that one module may have, for all of them to stay within the limit."""
    ascending = sorted(sizes)
    for at, size in enumerate(ascending):
        if size > (share := limit // (len(ascending) - at)):
            return max(share, 1)
        limit -= size
    return max(ascending, default=0)


def _read(store: Store, chosen: Filter, where: Where, sizes: Counter[str], quota: int) -> Iterator[Result]:
    by_share: dict[int, list[str]] = {}
    for module, size in sizes.items():
        by_share.setdefault(_rounded(_WHOLE * quota // size), []).append(module)
    for share, modules in by_share.items():
        narrowed = replace(chosen, modules=tuple(modules))
        found = _take(
            store, replace(narrowed, vector_ids=chosen.vector_ids or _prefixes(share)), where, quota
        )
        yield from found
        # A few vectors with very many results each may all miss the sample.
        if share < _WHOLE:
            for missed in sorted(set(modules) - {each.module for each in found}):
                yield from _take(store, replace(narrowed, modules=(missed,)), where, quota)


def _take(store: Store, chosen: Filter, where: Where, quota: int) -> list[Result]:
    """Chance can give a module more than its quota, and a vector with many repeats far more."""
    found, kept = [], Counter[str]()
    for each in store.results(chosen):
        if kept[each.module] < 2 * quota and (not where or where.matches(each.params)):
            kept[each.module] += 1
            found.append(each)
    return found


def _rounded(share: int) -> int:
    """Down to two significant bits, so that modules of about one size share a query."""
    dropped = max(share.bit_length() - 2, 0)
    return min(max(share >> dropped << dropped, 1), _WHOLE)


def _prefixes(share: int) -> tuple[str, ...]:
    """The starts of the lowest `share` in `_WHOLE` of all ids; none for all of them."""
    if share == _WHOLE:
        return ()
    bound = f"{share:0{_DIGITS}x}"
    return tuple(f"{bound[:at]}{digit:x}" for at in range(_DIGITS) for digit in range(int(bound[at], 16)))
