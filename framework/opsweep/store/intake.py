"""What is done to records on their way into any store."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from opsweep.credentials import hide_secrets
from opsweep.model import Failure, Result, Run

_T = TypeVar("_T")
identity = attrgetter("run_id", "vector_id", "repeat")


def storable(text: str) -> str:
    """Without secrets, and without NUL and lone surrogates, which databases refuse."""
    return hide_secrets(text).encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def storable_run(run: Run) -> Run:
    return replace(run, errors=list(map(storable, run.errors)), folder=storable(run.folder))


def with_storable_text(results: Sequence[Result]) -> Sequence[Result]:
    text = "".join([each.message + each.trace for each in results])
    if storable(text) == text:
        return results
    return [replace(each, message=storable(each.message), trace=storable(each.trace)) for each in results]


def failure_fields(failure: Failure) -> dict[str, Any]:
    """For JSON, which has no NaN or infinity. msgspec reads their names back unless it is `strict`."""
    fields: dict[str, Any] = msgspec.to_builtins(failure)
    if not math.isfinite(failure.excess or 0):
        fields["excess"] = str(failure.excess)
    return fields | {"phase": failure.phase}


def failure_text(failure: Failure | None) -> str | None:
    return msgspec.json.encode(failure_fields(failure)).decode() if failure else None


def admitted(results: Sequence[Result]) -> Sequence[Result]:
    """Storable, and with only the latest of each identity."""
    if len({each.vector_id for each in results}) < len(results):
        last_wins = sorted(results, key=attrgetter("time"))
        newest = {identity(each): each for each in last_wins}
        results = [newest[key] for key in dict.fromkeys(map(identity, results))]
    return with_storable_text(results)


def pages(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    rest = iter(items)
    while page := list(islice(rest, size)):
        yield page
