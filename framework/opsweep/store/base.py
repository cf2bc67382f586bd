"""What every store does. All analysis is written once, above this interface."""

import logging
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import chain, islice
from operator import attrgetter, ge, gt, le, lt
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import Struct, structs

from opsweep.errors import InputError
from opsweep.model import Kind, Result, Run, Status, Suite, Threshold, Vector
from opsweep.store.intake import identity, joined, pages

_S = TypeVar("_S", bound="Store")
log = logging.getLogger("opsweep.store")
ID_LENGTH = 16
_IDS_A_QUERY = 5000
COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge}
FIGURES = ("pcc", "atol", "rtol", "ulp", "floor_pcc", "e2e_ms")
"""The fields of a result that may be missing, infinite or NaN."""


class NoStore(InputError):
    """Nothing has been stored at that place yet."""

    def __init__(self, url: str) -> None:
        super().__init__(f"there is no store at {url} yet; `opsweep run` makes one")


Identities = frozenset[tuple[str, str, int]]
"""Results, each by its run, vector and repeat."""


class Filter(Struct, frozen=True):
    """Which results to read, by exact names. An empty field doesn't narrow."""

    modules: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    vector_ids: tuple[str, ...] = ()
    """Prefixes."""
    run_ids: tuple[str, ...] = ()
    """The results of `NO_RUN` match only where it is named here, and are never the latest."""
    data_seed: int | None = None
    tag: str | None = None
    backend: str | None = None
    statuses: tuple[Status, ...] = ()
    kinds: tuple[Kind, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    latest: bool = False
    """Only the results that stand, as `opsweep.store.standing` has it, less those that were retired."""
    skip_runs: tuple[str, ...] = ()
    hidden: Identities = frozenset()
    """Those that the store flags as the latest, and that aren't to whoever asks."""
    revived: Identities = frozenset()
    """The reverse."""


class Count(NamedTuple):
    module: str
    suite: str
    tag: str
    backend: str
    status: Status
    kind: Kind | None
    limited: bool
    results: int


count_key = attrgetter(*Count._fields[:-1])
"""The group that a result is counted in."""


def as_counts(totals: Mapping[tuple, int]) -> list[Count]:
    return [Count._make((*group, count)) for group, count in totals.items()]


class Store(ABC):
    """Raises `InputError` for a store that can't be right, `InfrastructureError` for one that is away."""

    url: str
    """Where the store is, without credentials: safe to print."""

    @property
    def spool(self) -> Path:
        """The folder in which results wait for this store."""
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        return Path(state, "opsweep", "spool", blake2b(self.url.encode(), digest_size=8).hexdigest())

    @abstractmethod
    def put_suite(self, suite: Suite, vectors: Iterable[Vector]) -> None:
        """Store a version. Unless it is archived, it replaces the current one of its module, name and tag.

        Readers see all of it or none. If that digest is on record, `vectors` is not read again.
        """

    def archive(self, suite: Suite) -> None:
        """Archive a version that is on record."""
        self.put_suite(structs.replace(suite, archived=True), ())

    @abstractmethod
    def suites(self) -> list[Suite]:
        """Every version, archived ones too, oldest first."""

    @abstractmethod
    def vectors(self, suite: Suite, prefixes: Sequence[str] = ()) -> Iterator[Vector]:
        """A version's vectors in their order, or those whose id has one of the prefixes; streamed."""

    @abstractmethod
    def put_run(self, run: Run) -> None:
        """Add a run, or replace the one with its id."""

    def join_run(self, run: Run) -> Run:
        """Add what one shard knows of a run to what the others have stored, and return the whole."""
        self.put_run(run := joined(next((each for each in self.runs() if each.id == run.id), None), run))
        return run

    @abstractmethod
    def runs(self) -> list[Run]:
        """Every run, oldest first."""

    @abstractmethod
    def remove_run(self, run_id: str) -> None:
        """Delete a run and its results. Those that they had superseded become the latest again."""

    @abstractmethod
    def append(self, results: Sequence[Result]) -> None:
        """Add results, durably. Of two with one identity the higher `rank` stays, so a retry is harmless."""

    def results(self, chosen: Filter, limit: int | None = None) -> Iterator[Result]:
        """The matching results, streamed, in an order that is the same from call to call."""
        if not (chosen.latest and (chosen.hidden or chosen.revived)):
            return self.stored_results(chosen, limit)
        flagged = self.stored_results(chosen, limit and limit + len(chosen.hidden))
        kept = (each for each in flagged if identity(each) not in chosen.hidden)
        return islice(chain(kept, self._among(chosen, chosen.revived)), limit)

    def counts(self, chosen: Filter) -> list[Count]:
        """How many results match, by group."""
        totals = Counter({each[:-1]: each.results for each in self.stored_counts(chosen)})
        if chosen.latest:
            totals.update(map(count_key, self._among(chosen, chosen.revived)))
            totals -= Counter(map(count_key, self._among(chosen, chosen.hidden)))
        return as_counts(totals)

    def _among(self, chosen: Filter, wanted: Identities) -> Iterator[Result]:
        by_run: dict[str, set[str]] = {}
        for run_id, vector_id, _ in wanted:
            if run_id in (chosen.run_ids or [run_id]) and vector_id.startswith(chosen.vector_ids or ""):
                by_run.setdefault(run_id, set()).add(vector_id)
        for run_id, ids in sorted(by_run.items()):
            found = self.of_vectors(structs.replace(chosen, run_ids=(run_id,), latest=False), ids)
            yield from (each for each in found if identity(each) in wanted)

    def of_vectors(self, chosen: Filter, ids: Iterable[str]) -> Iterator[Result]:
        """The matching results of any number of vectors."""
        for page in pages(sorted(ids), _IDS_A_QUERY):
            yield from self.results(structs.replace(chosen, vector_ids=tuple(page)))

    @abstractmethod
    def stored_results(self, chosen: Filter, limit: int | None) -> Iterator[Result]:
        """As `results`, without regard to `hidden` and `revived`."""

    @abstractmethod
    def stored_counts(self, chosen: Filter) -> list[Count]:
        """As `counts`, without regard to `hidden` and `revived`."""

    @abstractmethod
    def names(self) -> set[tuple[str, str, str, str]]:
        """Each module, suite, tag and backend that has results in a run."""

    @abstractmethod
    def holders(self) -> set[tuple[str, str, str]]:
        """Each run, module and suite that has latest results."""

    @abstractmethod
    def retire(self, run_id: str, module: str, vector_ids: Collection[str]) -> None:
        """The run's results of these vectors are no longer the latest, though nothing takes their place."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: _S) -> _S:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
