"""Which stored results get a repro, and where it may be written."""

import re
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from opsweep import query
from opsweep.errors import InputError
from opsweep.model import FAILURES, Result, Selection
from opsweep.runner import Request
from opsweep.store import Store


class Chosen(Struct, frozen=True):
    results: list[Result]
    more: bool
    """Whether the limit left some out."""
    requests: dict[str, Request]


def choose(store: Store, selection: Selection, limit: int = 0) -> Chosen:
    """The selected failures; the expected ones if there are no others. Stated statuses override that."""
    for statuses in [selection.statuses] if selection.statuses else [FAILURES, ("XFAIL",)]:
        found: dict[tuple[object, ...], Result] = {}
        for result in query.results(store, replace(selection, statuses=statuses)):
            if result.status != "NOT_RUN":
                found.setdefault((result.vector_id, result.backend, result.data_seed), result)
            if limit and len(found) > limit:
                break
        if found:
            results = list(found.values())[: limit or None]
            wanted = {result.run_id for result in results}
            requests = {run.id: Request.of(run) for run in store.runs() if run.id in wanted}
            return Chosen(results, len(found) > len(results), requests)
    if next(query.results(store, replace(selection, statuses=()), 1), None) is None:
        raise InputError("no result matches, so there is nothing to reproduce; `opsweep run` makes some")
    raise InputError("no failure matches, so there is nothing to reproduce; --status PASS takes passes too")


def save(path: Path, text: str) -> None:
    """Write a repro. It may replace an earlier one, but never a sweep module."""
    try:
        if path.is_file() and re.search(rb"^parameters\b", path.read_bytes(), re.MULTILINE):
            raise InputError(f"{path} is a sweep module; choose another file for the repro")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from None
