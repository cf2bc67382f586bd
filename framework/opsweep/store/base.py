"""What every store does. All analysis is written once, above this interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct, structs

from opsweep.errors import InputError
from opsweep.model import Kind, Result, Run, Status, Suite, Threshold, Vector

_S = TypeVar("_S", bound="Store")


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
    data_seed: int | None = None
    tag: str | None = None
    backend: str | None = None
    statuses: tuple[Status, ...] = ()
    kinds: tuple[Kind, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    latest: bool = False
    """Only results that aren't superseded by a later one from another run.

    That one must have the same vector, tag, backend and arch. Any arch supersedes an unknown (empty) one.
    """


class Count(NamedTuple):
    module: str
    suite: str
    tag: str
    backend: str
    status: Status
    kind: Kind | None
    limited: bool
    results: int


class Store(ABC):
    """Raises `InputError` for a store that can't be right, `InfrastructureError` for one that is away."""

    url: str
    """Where the store is, without credentials: safe to print."""

    @abstractmethod
    def put_suite(self, suite: Suite, vectors: Iterable[Vector]) -> None:
        """Store a version. Unless it is archived, it replaces the current one of its module, name and tag.

        Readers see all of it or none. If that digest is on record, `vectors` is not read.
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
    def append(self, results: Sequence[Result]) -> None:
        """Add results, durably. Of two with one identity the later `time` stays, so a retry is harmless."""

    @abstractmethod
    def results(self, chosen: Filter, limit: int | None = None) -> Iterator[Result]:
        """The matching results, streamed, in an order that is the same from call to call."""

    @abstractmethod
    def counts(self, chosen: Filter) -> list[Count]:
        """How many results match, by group."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: _S) -> _S:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
