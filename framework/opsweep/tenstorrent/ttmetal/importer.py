"""Importing tt-metal's files. Every file is read before anything is stored, so a bad one changes nothing."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from msgspec import msgpack
from msgspec.structs import replace

from opsweep.disk import find_files
from opsweep.errors import InputError
from opsweep.model import Result, Run, Selection, Vector
from opsweep.settings import settings
from opsweep.store import Filter, Store
from opsweep.tenstorrent.ttmetal.hashes import find_in_suites, recorded_hash
from opsweep.tenstorrent.ttmetal.outcomes import Recorded
from opsweep.tenstorrent.ttmetal.results_csv import read_csv
from opsweep.tenstorrent.ttmetal.results_export import is_results_export, read_runs
from opsweep.tenstorrent.ttmetal.vectors_export import (
    Exported,
    by_module,
    is_vectors_export,
    read_parts,
    read_suites,
)

_BATCH = 5000
_TABLES = (".csv", ".tsv")


@dataclass
class Imported:
    file: str
    holds: str
    """`vectors` or `results`."""
    read: int = 0
    new: int = 0
    unknown: int = 0
    """Results that name their vector by a hash which neither the files nor the store explain."""


@dataclass(frozen=True)
class _Waiting:
    """A suite or a run, read and checked, on disk."""

    report: Imported
    offset: int
    size: int
    module: str = ""
    has_host: bool = False


def import_files(
    paths: Sequence[Path], open_store: Callable[[], Store], tag: str | None = None
) -> list[Imported]:
    """`tag` replaces the one that vectors have. Results have none, and get the user's by default."""
    with tempfile.TemporaryFile() as spool:
        reports, waiting = [], []
        if not (found := by_module(find_files(paths, (".json", *_TABLES)))):
            raise InputError("a manifest holds no vectors; import the folder of files that it lists")
        for whole, files in found.items():
            path = files[0] if len(files) == 1 else whole.with_stem(f"{whole.stem}*")
            holds, parts = _read(path, files)
            reports.append(report := Imported(str(path), holds))
            for part in parts:
                report.read += len(part[1])
                start, size = spool.tell(), spool.write(_encode(path, part))
                if isinstance(part, Exported):
                    waiting.append(_Waiting(report, start, size, module=part.suite.module))
                else:
                    waiting.append(_Waiting(report, start, size, has_host=bool(part.run.host)))
        with open_store() as store:
            _Importer(store, spool, waiting, tag).store_all()
    return reports


def _read(path: Path, files: list[Path]) -> tuple[str, Iterator[Exported] | Iterator[Recorded]]:
    if path.suffix.lower() in _TABLES:
        return "results", iter([read_csv(path)])
    data = read_parts(files)
    if is_vectors_export(data):
        return "vectors", read_suites(path, data)
    if is_results_export(data):
        return "results", read_runs(path, data)
    raise InputError(f"{path} is neither a vectors_export nor a results_export file")


def _encode(path: Path, part: Exported | Recorded) -> bytes:
    try:
        return msgpack.encode(part)
    except UnicodeError:
        raise InputError(f"{path} holds text that is not valid Unicode") from None


class _Importer:
    def __init__(self, store: Store, spool: IO[bytes], waiting: list[_Waiting], tag: str | None) -> None:
        self._store, self._spool, self._waiting, self._tag = store, spool, waiting, tag
        self._runs = {run.id: run for run in store.runs()}
        self._versions = store.suites()
        self._from_files = lru_cache(maxsize=2)(self._vectors_by_hash)
        self._keys = lru_cache(maxsize=8)(self._keys_of_run)

    def store_all(self) -> None:
        # An oprun repeats its suites' files, and says more of the run, so it goes before them.
        for each in sorted(self._waiting, key=lambda each: (not each.module, not each.has_host)):
            if each.module:
                self._put_suite(self._load(each, Exported), each.report)
            else:
                self._put_run(self._load(each, Recorded), each.report)

    def _load(self, waiting: _Waiting, kind: Any) -> Any:
        self._spool.seek(waiting.offset)
        return msgpack.decode(self._spool.read(waiting.size), type=kind)

    def _put_suite(self, exported: Exported, report: Imported) -> None:
        suite = replace(exported.suite, tag=self._tag or exported.suite.tag or settings().tag)
        versions = [
            v for v in self._versions if (v.module, v.name, v.tag) == (suite.module, suite.name, suite.tag)
        ]
        if all(each.digest != suite.digest for each in versions):
            outdated = any(not each.archived and each.created > suite.created for each in versions)
            self._store.put_suite(suite := replace(suite, archived=outdated), exported.vectors)
            self._versions.append(suite)
            report.new += suite.size

    def _vectors_by_hash(self, module: str) -> dict[str, Vector]:
        suites = (self._load(each, Exported) for each in self._waiting if each.module == module)
        return {key: suite.vectors[at] for suite in suites for key, at in suite.by_hash.items()}

    def _explain(self, recorded: Recorded) -> dict[str, Vector]:
        unsure: dict[str, set[str]] = {}
        for result, key in zip(recorded.results, recorded.hashes, strict=True):
            if key in recorded.unsure:
                unsure.setdefault(result.module, set()).add(key)
        found: dict[str, Vector] = {}
        for module, keys in unsure.items():
            exported = self._from_files(module)
            found |= {key: exported[key] for key in keys & exported.keys()}
            if keys := keys - exported.keys():
                found |= find_in_suites(self._store, Selection((module,)), keys)
        return found

    def _keys_of_run(self, run_id: str) -> set[tuple]:
        return {key for each in self._store.results(Filter(run_ids=(run_id,))) for key in _keys(each)}

    def _put_run(self, recorded: Recorded, report: Imported) -> None:
        run, results = recorded.run, recorded.results
        if recorded.unsure:
            vectors = self._explain(recorded)
            results = [
                replace(each, vector_id=vectors[key].id, params=vectors[key].params)
                if key in vectors
                else each
                for each, key in zip(results, recorded.hashes, strict=True)
            ]
            report.unknown += sum(each.params.startswith('{"input_hash":') for each in results)
        before = self._runs.get(run.id)
        if not run.started:
            results = self._unrecorded(results, run.host)
        elif before and before.finished is not None:  # a CSV has no times, so its id stands for all of it
            return
        elif before:
            self._store.remove_run(run.id)
        if not results:
            return
        first, last = _span(results)
        backends = {each.backend for each in results} | set(before.backend.split(",") if before else ())
        run = before or replace(run, started=first, tag=self._tag or settings().tag)
        run = replace(run, started=min(first, run.started), backend=",".join(sorted(backends)))
        self._append(replace(run, finished=None), results)
        self._store.put_run(run := replace(run, finished=max(last, run.finished or last)))
        self._runs[run.id] = run
        self._keys.cache_clear()
        report.new += len(results)

    def _unrecorded(self, results: list[Result], host: str) -> list[Result]:
        """Those that no run of the same hours has: the same vector at the same moment, on the same host."""
        first, last = _span(results)
        for run in self._runs.values():
            overlaps = run.started <= last + 1 and (run.finished is None or run.finished >= first - 1)
            if overlaps and (run.host == host or not (run.host and host)):
                known = self._keys(run.id)
                results = [each for each in results if known.isdisjoint(_keys(each))]
        return results

    def _append(self, run: Run, results: list[Result]) -> None:
        self._store.put_run(run)
        repeats = Counter(each.vector_id for each in self._store.results(Filter(run_ids=(run.id,))))
        for start in range(0, len(results), _BATCH):
            batch = []
            for result in results[start : start + _BATCH]:
                batch.append(replace(result, run_id=run.id, tag=run.tag, repeat=repeats[result.vector_id]))
                repeats[result.vector_id] += 1
            self._store.append(batch)


def _span(results: list[Result]) -> tuple[float, float]:
    return min(each.time for each in results), max(each.time for each in results)


def _keys(result: Result) -> list[tuple]:
    """A result goes by its input_hash too, since a later import may know its vector better."""
    # Through a datetime, as files hold it.
    moment = (datetime.fromtimestamp(result.time, timezone.utc), result.backend)
    return [(name, *moment) for name in (result.vector_id, recorded_hash(result)) if name]
