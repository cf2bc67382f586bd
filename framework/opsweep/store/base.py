"""What every store does. All analysis is written once, above this interface."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from operator import attrgetter, ge, gt, le, lt
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import Struct, structs

from opsweep.errors import InputError
from opsweep.model import Kind, Result, Run, Status, Suite, Threshold, Vector

_S = TypeVar("_S", bound="Store")
log = logging.getLogger("opsweep.store")
ID_LENGTH = 16
COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge}
FIGURES = ("pcc", "atol", "rtol", "ulp", "floor_pcc", "e2e_ms")
"""The fields of a result that may be missing, infinite or NaN."""


class NoStore(InputError):
    """Nothing has been stored at that place yet."""

    def __init__(self, url: str) -> None:
        super().__init__(f"there is no store at {url} yet; `opsweep run` makes one")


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

    @abstractmethod
    def runs(self) -> list[Run]:
        """Every run, oldest first."""

    @abstractmethod
    def remove_run(self, run_id: str) -> None:
        """Delete a run and its results. Those that they had superseded become the latest again."""

    @abstractmethod
    def append(self, results: Sequence[Result]) -> None:
        """Add results, durably. Of two with one identity the later `time` stays, so a retry is harmless."""

    @abstractmethod
    def results(self, chosen: Filter, limit: int | None = None) -> Iterator[Result]:
        """The matching results, streamed, in an order that is the same from call to call."""

    @abstractmethod
    def counts(self, chosen: Filter) -> list[Count]:
        """How many results match, by group."""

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
