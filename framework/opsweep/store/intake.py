"""What is done to records on their way into any store."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from opsweep.credentials import hide_secrets
from opsweep.model import FAILURES, Failure, Problem, Result, Run

_T = TypeVar("_T")
identity = attrgetter("run_id", "vector_id", "repeat")
MIXED = "mixed"
"""The fingerprint of a run whose shards disagree. No code has it, so the run can't go on."""


def storable(text: str) -> str:
    """Without secrets, and without NUL and lone surrogates, which databases refuse."""
    return hide_secrets(text).encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def storable_run(run: Run) -> Run:
    return replace(
        run,
        errors=[
            replace(
                each,
                message=storable(each.message),
                module=storable(each.module),
                suite=each.suite and storable(each.suite),
            )
            for each in run.errors
        ],
        folder=storable(run.folder),
        sources={storable(path): digest for path, digest in run.sources.items()},
        libraries={name: replace(each, folder=storable(each.folder)) for name, each in run.libraries.items()},
    )


def shards_differ(ours: Run, theirs: Run) -> str:
    """Why these can't be the records of one run's shards; empty if they can."""
    # A checkout may lie elsewhere on each machine.
    apart = dict.fromkeys(["shard", "sweeps", "vector_files"])
    cuts = {tuple(each.request.get("shard", ()))[1:] for each in (ours, theirs)}
    if ours.request | apart != theirs.request | apart or len(cuts) > 1:
        return "they were started with other options"
    return ours.other_code(theirs) if ours.fingerprints or ours.commit != theirs.commit else ""


def joined(stored: Run | None, ours: Run) -> Run:
    """Shards that start together each find no run, so only here do they meet."""
    if stored is None or "shard" not in ours.request:
        return ours
    ours = storable_run(ours)
    errors, fingerprints = stored.errors + ours.errors, stored.fingerprints | ours.fingerprints
    if MIXED in stored.fingerprints.values():
        fingerprints = stored.fingerprints
    elif differ := shards_differ(stored, ours):
        errors.append(Problem(f"its shards are not of one run: {differ}"))
        fingerprints = dict.fromkeys(fingerprints, MIXED)
    return replace(
        ours,
        started=stored.started,
        errors=list(dict.fromkeys(errors)),
        fingerprints=fingerprints,
        planned=max(filter(None, (ours.planned, stored.planned)), default=None),
    )


def rank(result: Result) -> tuple[bool, float]:
    """Of two results with one identity, the later is kept. But a retry never erases a failure."""
    return result.status in FAILURES, result.time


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
    """Storable, and with only one of each identity."""
    if len({each.vector_id for each in results}) < len(results):
        last_wins = sorted(results, key=rank)
        newest = {identity(each): each for each in last_wins}
        results = [newest[key] for key in dict.fromkeys(map(identity, results))]
    return with_storable_text(results)


def pages(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    rest = iter(items)
    while page := list(islice(rest, size)):
        yield page
