"""What stands on either side of a diff: runs, a commit, a backend or a baseline."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.baseline import Entry, baseline_path, read_baseline
from opsweep.analysis.severity import Measure, size_of
from opsweep.analysis.signature import Signature, signature, symptom
from opsweep.errors import InputError, unknown
from opsweep.model import FAILURES, PASSES, Result, Run, Selection, Status, Suite
from opsweep.project import git, is_ancestor, tree_of
from opsweep.store import Filter, Store
from opsweep.store.standing import standing
from opsweep.store.upgrade import asserted_in
from opsweep.values import Where

_SHORTEST_COMMIT = 4
_KINDS = ("run", "commit", "backend", "tag")


class State(Struct, frozen=True, gc=False):
    """What a side knows of one vector on one backend and architecture, over all its seeds."""

    suite: str
    vector_id: str
    backend: str
    arch: str
    status: Status
    pcc: float | None
    accepted: tuple[str, ...] = ()
    """The signatures that a baseline holds."""
    results: Sequence[Result] = ()
    """The worst first."""
    accepted_size: dict[Measure, float] | None = None

    @property
    def size(self) -> dict[Measure, float]:
        return self.accepted_size or size_of(self.results)

    @property
    def result(self) -> Result | None:
        return self.results[0] if self.results else None

    @property
    def faults(self) -> tuple[str, ...]:
        return self.accepted or tuple(sorted({str(signature(each)) for each in self.results if each.failed}))

    @property
    def ran(self) -> bool:
        return self.status != "NOT_RUN"

    @property
    def broken(self) -> bool:
        """The sweep's own mistake or a dead device kept it from running."""
        return self.result is not None and self.result.kind in ("module", "infrastructure")

    @property
    def failed(self) -> bool:
        return self.ran and self.status not in PASSES


States = dict[str, list[State]]
"""By vector id."""


def _accepted(faults: tuple[str, ...]) -> tuple[str, ...]:
    """opsweep 0.1 knew a failed `assert_close` by its message, and it now goes by its symptom."""
    asserted = filter(None, (asserted_in(each.removeprefix("exception: ")) for each in faults))
    return (*faults, *(str(Signature("exception", symptom(each, ""))) for each in asserted))


class BaselineSide:
    runs: Sequence[Run] = ()

    def __init__(self, path: Path, selection: Selection) -> None:
        if selection.where:
            raise InputError("a baseline keeps no parameters of passes, so --where can't select from it")
        self.label = f"baseline {path}"
        self._entries: dict[str, list[Entry]] = {}
        for each in read_baseline(path):
            is_named = each.vector_id.startswith(selection.vector_ids or "")
            if (
                is_named
                and selection.has(each.module, each.suite)
                and selection.backend in (None, each.backend)
            ):
                self._entries.setdefault(each.module, []).append(each)
        self.modules = set(self._entries)
        self.backends = {
            each.backend for entries in self._entries.values() for each in entries if each.status != "NOT_RUN"
        }

    def not_run(self, module: str) -> int:
        return 0

    def sizes(self, module: str) -> Counter[tuple[str, str]]:
        return Counter((each.suite, each.backend) for each in self._entries.get(module, ()))

    def states(
        self, module: str, statuses: Sequence[Status] = (), ids: Collection[str] | None = None
    ) -> States:
        states: States = {}
        for each in self._entries.get(module, ()):
            if each.status in (statuses or [each.status]) and (ids is None or each.vector_id in ids):
                state = State(
                    each.suite,
                    each.vector_id,
                    each.backend,
                    each.arch,
                    each.status,
                    each.pcc,
                    _accepted(each.faults),
                    accepted_size=each.size,
                )
                states.setdefault(each.vector_id, []).append(state)
        return states


class StoredSide:
    def __init__(
        self, store: Store, label: str, runs: Sequence[Run], chosen: Filter, selection: Selection
    ) -> None:
        """`runs` is empty for a side that takes each vector's latest result from whichever run."""
        self.label, self.runs, self.chosen = label, runs, chosen
        self._store, self._selection, self._where = store, selection, Where(selection.where)
        self._counts = [each for each in store.counts(chosen) if selection.has(each.module, each.suite)]
        self.modules = {each.module for each in self._counts}
        self.backends = {each.backend for each in self._counts}
        self.known = {run.id: run for run in store.runs()}
        """Every run in the store."""

    def gaps(self) -> list[query.Gap]:
        if self.runs:
            return query.standing_gaps(self._store, self.runs, self._selection)
        tag, backend = self.chosen.tag, self.chosen.backend
        runs = [
            run
            for run in self.known.values()
            if tag in (None, run.tag) and run.id not in self.chosen.skip_runs
            if not backend or not run.backend or backend in run.backend.split(",")
        ]
        return query.standing_gaps(self._store, runs, self._selection)

    def carried(self) -> dict[str, States]:
        """By module, the failures that earlier runs found on this side's backends, and that still stand."""
        if not self.runs:
            return {}
        last, ours = self.runs[-1], {run.id for run in self.runs}
        earlier = [run.id for run in query.runs_before(self.known.values(), last) if run.id not in ours]
        chosen = replace(
            query.seen_from(self._store, self.chosen, last),
            run_ids=tuple(earlier),
            statuses=FAILURES,
            latest=True,
        )
        found: dict[str, list[Result]] = {}
        for each in self._store.results(chosen) if earlier else ():
            if each.backend in self.backends and self._selection.has(each.module, each.suite):
                found.setdefault(each.module, []).append(each)
        return {module: self._states(results) for module, results in found.items()}

    def sizes(self, module: str) -> Counter[tuple[str, str]]:
        sizes = Counter[tuple[str, str]]()
        for each in self._counts:
            if each.module == module:
                sizes[each.suite, each.backend] += each.results
        return sizes

    def not_run(self, module: str) -> int:
        return sum(
            each.results for each in self._counts if each.module == module and each.status == "NOT_RUN"
        )

    def states(
        self, module: str, statuses: Sequence[Status] = (), ids: Collection[str] | None = None
    ) -> States:
        chosen = replace(
            self.chosen, modules=(module,), suites=self._selection.suites, statuses=tuple(statuses)
        )
        if module not in self.modules:
            return {}
        return self._states(
            self._store.results(chosen) if ids is None else self._store.of_vectors(chosen, ids)
        )

    def _states(self, found: Iterable[Result]) -> States:
        by_case: dict[tuple[str, str, str], list[Result]] = {}
        for each in found:
            if not self._where or self._where.matches(each.params):
                by_case.setdefault((each.vector_id, each.backend, each.arch), []).append(each)
        states: States = {}
        for (vector_id, _, _), results in by_case.items():
            current = (
                list(standing(results, self.known, lambda later, earlier: not later.is_behind(earlier)))
                if len(self.runs) > 1
                else results
            )
            states.setdefault(vector_id, []).append(state_of(current))
        return states

    @cached_property
    def _suites(self) -> dict[tuple[str, str], list[Suite]]:
        tags, versions = {each.tag for each in self._counts}, dict[tuple[str, str], list[Suite]]()
        for each in self._store.suites():
            if each.tag in tags:
                versions.setdefault((each.module, each.name), []).append(each)
        return versions

    def dropped(self, module: str, suite: str, ids: Iterable[str]) -> set[str]:
        """Those of the vectors that their module no longer has. Without proof of that, it has them."""
        versions = self._suites.get((module, suite), [])
        if not versions or (module not in self.modules and not all(each.archived for each in versions)):
            return set()
        current = (
            vector.id for each in versions if not each.archived for vector in self._store.vectors(each)
        )
        return set(ids).difference(current)

    def check_names(self) -> None:
        self._where.check_names()


Side = BaselineSide | StoredSide


def state_of(results: list[Result]) -> State:
    """Of the results that stand for a vector, the worst speaks for it."""
    if len(results) > 1:
        results = sorted(results, key=_worst_first)
    worst = results[0]
    return State(
        worst.suite, worst.vector_id, worst.backend, worst.arch, worst.status, worst.pcc, (), results
    )


def _worst_first(result: Result) -> tuple[float, ...]:
    unexpected, mistake = result.status in FAILURES, result.kind == "module"
    return not unexpected, not result.failed, not mistake, result.status == "NOT_RUN", result.repeat


def find_side(store: Store, name: str, selection: Selection) -> Side:
    """`run:`, `commit:`, `backend:` or `tag:` before a name says what it is, where that could be unclear."""
    kind, _, bare = name.partition(":")
    kind, bare = (kind, bare) if kind in _KINDS else ("", name)
    if not bare:
        raise InputError("a side of the diff is empty; name a run, commit, backend or baseline")
    runs = store.runs()
    names_a_run = any(run.id == name for run in runs)
    if not names_a_run and (name == "baseline" or name.endswith((".jsonl", ".json")) or Path(name).is_file()):
        return BaselineSide(baseline_path() if name == "baseline" else Path(name), selection)
    chosen = Filter(vector_ids=selection.vector_ids, tag=selection.tag, backend=selection.backend)
    of_project = replace(chosen, latest=True, skip_runs=query.foreign_runs(runs))

    def of_runs(label: str, found: list[Run]) -> StoredSide:
        return StoredSide(
            store, label, found, replace(chosen, run_ids=tuple(run.id for run in found)), selection
        )

    if kind == "run" or (not kind and (bare.partition("~")[0] == "last" or names_a_run)):
        run = query.find_run(store, bare, selection.tag)
        if bare == "last" and selection.backend:
            # A run that failed to start has no backend, and may have been meant for this one.
            meant = [
                each for each in runs if not each.backend or selection.backend in each.backend.split(",")
            ]
            run = next(reversed(query.up_to_here(query.own_runs(meant, selection.tag))), run)
        return of_runs(f"run {run.id}", [run])
    backends = {each for run in runs for each in run.backend.split(",")}
    if kind in ("backend", "") and bare in backends:
        ours = query.own_runs([run for run in runs if bare in run.backend.split(",")], selection.tag)
        on_it = replace(of_project, backend=bare, tag=ours[0].tag if ours else selection.tag)
        return StoredSide(store, f"backend {bare}", (), query.seen_from(store, on_it), selection)
    if kind == "tag" and bare in {run.tag for run in runs}:
        return StoredSide(
            store, f"tag {bare}", (), query.seen_from(store, replace(of_project, tag=bare)), selection
        )
    commit = _commit(bare, runs) if kind in ("commit", "") else None
    begins_a_run = not kind and any(run.id.startswith(bare) for run in runs)
    if commit and begins_a_run:
        raise InputError(f"{bare!r} could be a run or a commit; write run:{bare} or commit:{bare}")
    if begins_a_run:
        return find_side(store, f"run:{bare}", selection)
    if commit:
        ours = [run for run in runs if run.id not in of_project.skip_runs]
        found = [run for run in ours if run.commit == commit] or _runs_with_code_of(commit, ours)
        if not (found := query.own_runs(found, selection.tag) or found):
            raise InputError(f"no run in {store.url} is of commit {commit[:12]}")
        edited = {run.id for run in found if run.commit == commit and (run.edits if run.tree else run.dirty)}
        if not (clean := [run for run in found if run.id not in edited]):
            raise InputError(
                f"every run of commit {commit[:12]} had uncommitted edits; name one, such as {found[-1].id}"
            )
        return of_runs(f"commit {commit[:7]}", clean)
    names = {
        "backend": backends,
        "tag": {run.tag for run in runs},
        "commit": {run.commit[:7] for run in runs},
    }
    known = (
        names[kind] if kind else {"last", "baseline", *backends, *names["commit"], *(run.id for run in runs)}
    )
    raise unknown(kind or "run, commit, backend or baseline", bare, known - {""}, f"in {store.url}")


def _runs_with_code_of(commit: str, runs: Sequence[Run]) -> list[Run]:
    """Only those in its history: one of a later commit may be the other side."""
    tree = tree_of(commit)
    return [run for run in runs if run.tree == tree and is_ancestor(run.commit, commit)]


def _commit(name: str, runs: Sequence[Run]) -> str | None:
    """By the start of its hash, or by whatever git calls it here."""
    commits = {run.commit for run in runs}
    if len(name) >= _SHORTEST_COMMIT and (
        found := [each for each in commits if each.startswith(name.lower())]
    ):
        query.check_prefixes([name.lower()], found, "commit")
        return found[0]
    return next(iter(git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")), None)


def previous_run(store: Store, run: Run) -> Run | None:
    """The latest earlier run in this one's history, under its tag, that shares a suite and backend."""

    def suites(of: Run) -> set[tuple[str, str, str]]:
        return {(each.module, each.suite, each.backend) for each in store.counts(Filter(run_ids=(of.id,)))}

    ours, earlier = suites(run), query.runs_before(store.runs(), run)
    point = query.Standpoint([*earlier, run], run)
    return next((each for each in reversed(earlier) if point.follows(each) and ours & suites(each)), None)
