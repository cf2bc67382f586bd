"""The arguments that the functions share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypedDict

from opsweep.errors import InputError, unknown

if TYPE_CHECKING:
    from opsweep.model import Selection
    from opsweep.store import Store

Place = str | os.PathLike[str] | None
Names = str | Sequence[str]


class SuiteFilter(TypedDict, total=False):
    """With `module`, which is often given by position."""

    skip_modules: Names
    suite: Names
    tag: str | None


class VectorFilter(SuiteFilter, total=False):
    vector_id: Names
    where: Mapping[str, Any] | Names | None
    """Values by parameter, or `PARAM=VALUE` texts."""


class ResultFilter(VectorFilter, total=False):
    module: Names
    run_id: str | None
    data_seed: int | None
    backend: str | None
    status: Names
    kind: Names
    metric: Names
    all: bool


_LISTS = {
    "module": "modules",
    "skip_modules": "skip_modules",
    "suite": "suites",
    "vector_id": "vector_ids",
    "where": "where",
    "status": "statuses",
    "kind": "kinds",
    "metric": "thresholds",
}
"""The arguments that take several values, each with its field in a `Selection`."""


def listed(given: Place | Sequence[Place]) -> tuple[str, ...]:
    """One name or path, or several."""
    several = [given] if given is None or isinstance(given, str | os.PathLike) else given
    return tuple(os.fspath(each) for each in several if each is not None)


def text(place: Place) -> str | None:
    return os.fspath(place) if place else None


def check_keywords(given: Mapping[str, Any], allowed: type) -> None:
    """Python doesn't hold `**keywords` to their TypedDict, and a misspelt filter would select everything."""
    valid = vars(allowed)["__optional_keys__"]
    for name in given.keys() - valid:
        raise unknown("argument", name, valid)


def check_above(bound: float, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not number > bound:
            raise InputError(f"{name} must be more than {bound}, not {number}")


def select(given: Mapping[str, Any], allowed: type, **more: Any) -> Selection:
    from opsweep.model import read_selection
    from opsweep.values import dumps, plain, show

    check_keywords(given, allowed)
    more |= given
    if isinstance(where := more.get("where"), Mapping):
        more["where"] = [f"{name}={show(plain(dumps(value)))}" for name, value in where.items()]
    lists = {field: listed(more.pop(name)) for name, field in _LISTS.items() if name in more}
    return read_selection(**lists, **more)


@contextmanager
def selected_results(store: Place, given: Mapping[str, Any]) -> Iterator[tuple[Store, Selection]]:
    """The open store, and a `ResultFilter` as its selection."""
    from opsweep.extensions import with_our_ids
    from opsweep.store import open_store

    selection = select(given, ResultFilter)
    with open_store(store) as opened:
        yield opened, with_our_ids(opened, selection)
