"""From a request to the tasks that it stands for."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from opsweep import query
from opsweep.errors import InputError
from opsweep.extensions import extension, with_our_ids
from opsweep.generation import DeviceChoice, Expansion, Generation, ModuleInfo, describe_modules, generate
from opsweep.generation.departures import retire_departed
from opsweep.generation.refresh import backend_for
from opsweep.isolation import Template
from opsweep.model import FAILURES, Problem, Run, Selection, Task, Vector
from opsweep.modules import Sweep, SweepFolder
from opsweep.runner.pinned import Pinned, read_pinned
from opsweep.runner.request import Request
from opsweep.store import Store
from opsweep.values import Where, data_seed, fragment_hash


@dataclass(frozen=True)
class Part:
    """The tasks of one suite on one backend."""

    module: ModuleInfo
    suite: str
    backend: str
    size: int
    tasks: Callable[[], Iterable[Task]]


class Files(Protocol):
    """Another tool's files, which a request's `origin` names."""

    pinned: list[Pinned] | None
    """The vectors, if they come from there."""
    selection: Selection
    """The request's, in terms of those vectors."""
    errors: list[str]

    def write(self, store: Store, run: Run, resumed: bool) -> Sequence[Path]: ...


@dataclass
class Schedule:
    parts: list[Part] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    loose: bool = False
    """The vectors were named one by one, and didn't just come from their suites."""
    files: Files | None = None
    planned: int | None = None
    """The size of the whole run, over all its shards, if a shard can know that."""

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


def choose_backend(asked: str | None, module: ModuleInfo | Sweep, folder: SweepFolder) -> str:
    return backend_for(asked, module.backend, folder)


def make_schedule(
    store: Store | None,
    folder: SweepFolder,
    template: Template,
    request: Request,
    *,
    dry_run: bool = False,
) -> Schedule:
    """Generates what is missing or stale on the way."""
    files: Files | None = extension("files of a run")(request) if request.origin else None
    pinned, selection = (files.pinned, files.selection) if files else (None, request.selection)
    request = replace(request, selection=with_our_ids(store, selection) if store else selection)
    planner = _Planner(store, folder, template, request, dry_run)
    if pinned is None and request.vector_files:
        pinned = [each for file in request.vector_files for each in read_pinned(Path(file))]
    schedule = (
        planner.from_suites() if (chosen := planner.named(pinned)) is None else planner.from_pinned(chosen)
    )
    planner.where.check_names()
    if not schedule.parts and not schedule.errors:
        raise InputError("\n".join(["nothing to run: no vector matches the selection", *schedule.warnings]))
    if not (request.shard and request.failed):
        schedule.planned = schedule.size
    if request.shard and not request.failed:
        schedule.parts = _shard(schedule.parts, *request.shard)
    if files:
        schedule.files, schedule.errors = files, [*map(Problem, files.errors), *schedule.errors]
    return schedule


class _Planner:
    def __init__(
        self, store: Store | None, folder: SweepFolder, template: Template, request: Request, dry_run: bool
    ) -> None:
        self._store, self._folder, self._template, self._request = store, folder, template, request
        self._selection, self._dry_run = request.selection, dry_run
        self._choice = DeviceChoice(request.backend, request.device)
        self.where = Where(request.selection.where)

    def _generate(self, on_suite: Callable[[Expansion], None] | None = None) -> Generation:
        # Thinning that `run` asks for is for this run alone, so it leaves the stored suites as they are.
        thinning = self._request.thinning or None
        dry_run = self._dry_run or bool(thinning)
        return generate(
            self._store,
            self._folder,
            self._selection,
            self._template,
            thinning,
            dry_run=dry_run,
            on_suite=on_suite,
            choice=self._choice,
        )

    def from_suites(self) -> Schedule:
        expansions: list[Expansion] = []
        done = self._generate(expansions.append)
        schedule = Schedule(errors=done.errors)
        for expansion in expansions:
            suite, module = expansion.suite, done.modules[expansion.suite.module]
            if expansion.warning:
                schedule.warnings.append(f"module {suite.module}, suite {suite.name!r}: {expansion.warning}")
            vectors = partial(self._matching, expansion)
            if count := sum(1 for _ in vectors()) if self.where else suite.size:
                backend = choose_backend(self._request.backend, module, self._folder)
                tasks = partial(self._tasks_of, vectors)
                schedule.parts.append(Part(module, suite.name, backend, count * self._request.repeat, tasks))
        return schedule

    def _matching(self, expansion: Expansion) -> Iterator[Vector]:
        vectors = expansion.vectors()
        return (each for each in vectors if self.where.matches(each.params)) if self.where else vectors

    def _tasks_of(self, vectors: Callable[[], Iterable[Vector]]) -> Iterator[Task]:
        fixed, seed, repeats = self._selection.data_seed, self._request.seed or 0, range(self._request.repeat)
        for vector in vectors():
            for repeat in repeats:
                yield Task(vector, data_seed(vector.id, seed, repeat) if fixed is None else fixed, repeat)

    def named(self, pinned: Sequence[Pinned] | None) -> Sequence[Pinned] | None:
        """The vectors, if the request names them one by one."""
        selection = self._selection
        if pinned is not None:
            selection.pick_modules({each.vector.module for each in pinned}, "among the vectors")
            selection.check_suites(each.vector.suite for each in pinned)
            pinned = [each for each in pinned if selection.has(each.vector.module, each.vector.suite)]
            query.check_prefixes(selection.vector_ids, [each.vector.id for each in pinned])
            return [each for each in pinned if each.vector.id.startswith(selection.vector_ids or "")]
        if self._request.failed:
            wanted = replace(selection, statuses=FAILURES, data_seed=None)
            self._retire_dropped(wanted)
            failures = [Pinned.of(each) for each in query.results(self._store, wanted)] if self._store else []
            if not failures:
                raise InputError("nothing to run: no failure on record matches the selection")
            # By id, since the list of failures changes as other shards finish.
            index, count = self._request.shard or (1, 1)
            return [each for each in failures if fragment_hash(each.vector.id) % count == index - 1]
        return self._by_id() if selection.vector_ids else None

    def _retire_dropped(self, failures: Selection) -> None:
        """Generating the suites that have failures shows which of those have left them."""
        if not self._store or self._dry_run or failures.run_id:
            return
        stored = {(each.module, each.name) for each in self._store.suites() if each.tag == failures.tag}
        failing = stored & {(each.module, each.suite) for each in query.counts(self._store, failures)}
        if modules := {module for module, _ in failing}.intersection(self._folder.names()):
            chosen = Selection(tuple(modules), suites=tuple({name for _, name in failing}), tag=failures.tag)
            with suppress(InputError):  # for a suite that is gone
                generate(self._store, self._folder, chosen, self._template, choice=self._choice)
        else:
            retire_departed(self._store, self._folder, failures.tag or "", ())

    def _by_id(self) -> list[Pinned]:
        wanted = Selection(
            self._selection.modules, suites=self._selection.suites, vector_ids=self._selection.vector_ids
        )
        if self._store:
            try:
                vectors = query.find_vectors(self._store, wanted)
                shrunk = query.shrunk_results(self._store, {each.id for each in vectors})
                return [
                    Pinned.of(shrunk[each.id]) if each.id in shrunk else Pinned(replace(each, invalid=None))
                    for each in vectors
                ]
            except query.NotFound:
                pass
        found: list[Vector] = []
        self._generate(
            lambda suite: found.extend(v for v in suite.vectors() if v.id.startswith(wanted.vector_ids))
        )
        query.check_prefixes(wanted.vector_ids, [each.id for each in found])
        return [Pinned(each) for each in found]

    def from_pinned(self, pinned: Sequence[Pinned]) -> Schedule:
        request = self._request
        pinned = [each for each in pinned if not self.where or self.where.matches(each.vector.params)]
        names = sorted({each.vector.module for each in pinned})
        done = describe_modules(self._folder, names, self._template, choice=self._choice)
        groups: dict[tuple[str, str, str], list[Task]] = {}
        seen, repeats = set(), Counter[str]()
        for each in pinned:
            vector, module = each.vector, done.modules.get(each.vector.module)
            if module is None:
                continue
            backend = choose_backend(request.backend or each.backend, module, self._folder)
            for task in self._tasks_of([vector].__iter__):
                # It fails with the data that it failed with, unless the user asks for other data.
                recorded = not task.repeat and request.seed is None and self._selection.data_seed is None
                seed = each.data_seed if recorded and each.data_seed is not None else task.data_seed
                if (key := (vector.id, backend, seed, task.repeat)) not in seen:
                    seen.add(key)
                    group = groups.setdefault((vector.module, vector.suite, backend), [])
                    group.append(Task(vector, seed, repeats[vector.id]))
                    repeats[vector.id] += 1
        parts = [
            Part(done.modules[module], suite, backend, len(tasks), tasks.__iter__)
            for (module, suite, backend), tasks in sorted(groups.items())
        ]
        return Schedule(parts, done.errors, loose=True)


def _shard(parts: Iterable[Part], index: int, count: int) -> list[Part]:
    """Shard `index` of `count`, from 1. It depends on the schedule alone, so every machine cuts alike.

    Each `count` tasks in a row go one to a shard, in an order that varies: a fixed one would give a shard
    the same value of the last axis every time.
    """

    def is_ours(position: int) -> bool:
        return (position + fragment_hash(str(position // count))) % count == index - 1

    def ours(part: Part, start: int) -> Iterator[Task]:
        return (task for position, task in enumerate(part.tasks(), start) if is_ours(position))

    cut, start = [], 0
    for part in parts:
        size = sum(map(is_ours, range(start, start + part.size)))
        cut.append(Part(part.module, part.suite, part.backend, size, partial(ours, part, start)))
        start += part.size
    return cut
