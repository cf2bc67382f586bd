"""Reading a bounded, fair sample of the selected results.

Vector ids are hashes, so the ids below a bound are a random sample. Each module's failures, and its other
results, are sampled at a rate of their own: a small module is kept whole beside a huge one, and rare
failures beside many passes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

from msgspec.structs import replace

from opsweep.model import FAILURES, PASSES, Result
from opsweep.store import Count, Filter, Store
from opsweep.values import Where

EXACT_UP_TO = 50_000
LIMITS = {"failed": 12_000, "expected": 3_000, "beside failures": 18_000, "sound": 5_000}
"""About how many results of each sort are kept, where there are too many in all.

Passes tell most in a module that also fails: its rules and its pass rates rest on them.
"""
_SKIMMED = 3
"""Up to this many times a limit is read in order to be thinned here, which is what allows a rate a module."""
_DIGITS = 4


@dataclass(frozen=True)
class Sample:
    results: list[Result]
    weights: list[float]
    """How many results each one stands for."""
    whole: bool


def fits(counted: Sequence[Count]) -> bool:
    return sum(each.results for each in counted) <= EXACT_UP_TO


def read_sample(store: Store, chosen: Filter, where: Where, counted: Sequence[Count]) -> Sample:
    """`counted` are the counts of what `chosen` and `where` select."""
    sample = Sample([], [], whole=fits(counted))
    failing = {each.module for each in counted if each.status in (*FAILURES, "XFAIL")}

    def sort_of(count: Count) -> str:
        if count.status in (*PASSES, "NOT_RUN"):
            return "beside failures" if count.module in failing else "sound"
        return "expected" if count.status == "XFAIL" else "failed"

    for sort, limit in LIMITS.items():
        ours = [each for each in counted if sort_of(each) == sort]
        sizes = Counter[str]()
        for each in ours:
            sizes[each.module] += each.results
        narrowed = replace(chosen, statuses=tuple({each.status for each in ours}))
        found = _stratum(store, narrowed, where, sizes, EXACT_UP_TO if sample.whole else limit)
        kept = Counter(each.module for each in found)
        sample.results.extend(found)
        sample.weights.extend(sizes[each.module] / kept[each.module] for each in found)
    return sample


def _stratum(store: Store, chosen: Filter, where: Where, sizes: Counter[str], limit: int) -> list[Result]:
    def read(modules: Sequence[str], prefixes: tuple[str, ...] = ()) -> Iterator[Result]:
        narrowed = replace(chosen, modules=tuple(modules), vector_ids=chosen.vector_ids or prefixes)
        found = store.results(narrowed) if modules else ()
        return (each for each in found if not where or where.matches(each.params))

    names = sorted(sizes, key=lambda name: (sizes[name], name))
    cut = sum(total <= _SKIMMED * limit for total in accumulate(sizes[name] for name in names))
    small, large = names[:cut], names[cut:]
    quota = _quota([sizes[name] for name in names], limit)
    bounds = {name: _bound(quota / sizes[name]) for name in small}
    found = [each for each in read(small) if each.vector_id < bounds[each.module]]
    if large:
        # A store looks ids up across all modules, so the large ones share a query and a rate.
        share = quota * len(large) / sum(sizes[name] for name in large)
        found += islice(read(large, _prefixes(_bound(share))), 2 * limit)
    # A few vectors with very many results each may all miss the sample.
    for missed in sorted(sizes.keys() - {each.module for each in found}):
        found += islice(read([missed]), quota)
    return found


def _quota(ascending: Sequence[int], limit: int) -> int:
    """The most that one module may have, for all of them to stay within the limit."""
    for at, size in enumerate(ascending):
        if size > (share := limit // (len(ascending) - at)):
            return max(share, 1)
        limit -= size
    return max(ascending, default=0)


def _bound(share: float) -> str:
    """The text that this share of all ids sorts before."""
    return "g" if share >= 1 else f"{max(int(share * 16**_DIGITS), 1):0{_DIGITS}x}"


def _prefixes(bound: str) -> tuple[str, ...]:
    """The starts of the ids that sort before the bound."""
    return tuple(f"{bound[:at]}{digit:x}" for at, end in enumerate(bound) for digit in range(int(end, 17)))
