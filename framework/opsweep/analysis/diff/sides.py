"""What stands on either side of a diff: runs, a commit, a backend or a baseline."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.baseline import Entry, baseline_path, read_baseline
from opsweep.analysis.signature import Signature, signature, symptom
from opsweep.errors import InputError, unknown
from opsweep.model import PASSES, Result, Run, Selection, Status, Suite
from opsweep.query.history import git
from opsweep.store import Filter, Store
from opsweep.store.upgrade import asserted_in
from opsweep.values import Where

_IDS_A_QUERY = 5000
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
        """The sweep's own mistake kept it from running."""
        return self.result is not None and self.result.kind == "module"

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
            if selection.has(each.module, each.suite) and each.vector_id.startswith(
                selection.vector_ids or ""
            ):
                self._entries.setdefault(each.module, []).append(each)
        self.modules = set(self._entries)

    def not_run(self, module: str) -> int:
        return 0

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
        by_case: dict[tuple[str, str, str], list[Result]] = {}
        for each in self._read(chosen, ids) if module in self.modules else ():
            if not self._where or self._where.matches(each.params):
                by_case.setdefault((each.vector_id, each.backend, each.arch), []).append(each)
        states: States = {}
        for (vector_id, _, _), results in by_case.items():
            states.setdefault(vector_id, []).append(_state(results))
        return states

    def _read(self, chosen: Filter, ids: Collection[str] | None) -> Iterator[Result]:
        wanted = sorted(ids or ())
        for start in range(0, len(wanted), _IDS_A_QUERY):
            yield from self._store.results(
                replace(chosen, vector_ids=tuple(wanted[start : start + _IDS_A_QUERY]))
            )
        if ids is None:
            yield from self._store.results(chosen)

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
        if module not in self.modules or not versions:
            return set()
        current = (
            vector.id for each in versions if not each.archived for vector in self._store.vectors(each)
        )
        return set(ids).difference(current)

    def check_names(self) -> None:
        self._where.check_names()


Side = BaselineSide | StoredSide


def _state(results: list[Result]) -> State:
    """The newest run speaks for a vector, and its worst result for that run."""
    if len(results) > 1:
        newest = max(results, key=lambda each: each.time).run_id
        results = [each for each in results if each.run_id == newest]
        results.sort(key=_worst_first)
    worst = results[0]
    return State(
        worst.suite, worst.vector_id, worst.backend, worst.arch, worst.status, worst.pcc, (), results
    )


def _worst_first(result: Result) -> tuple[int, ...]:
    return not result.failed, result.kind != "module", result.status == "NOT_RUN", result.repeat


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
    chosen = Filter(vector_ids=selection.vector_ids, tag=selection.tag)

    def of_runs(label: str, found: list[Run]) -> StoredSide:
        return StoredSide(
            store, label, found, replace(chosen, run_ids=tuple(run.id for run in found)), selection
        )

    if kind == "run" or (not kind and (bare.partition("~")[0] == "last" or names_a_run)):
        run = query.find_run(store, bare)
        return of_runs(f"run {run.id}", [run])
    backends = {each for run in runs for each in run.backend.split(",")}
    if kind in ("backend", "") and bare in backends:
        return StoredSide(store, f"backend {bare}", (), replace(chosen, backend=bare, latest=True), selection)
    if kind == "tag" and bare in {run.tag for run in runs}:
        return StoredSide(store, f"tag {bare}", (), replace(chosen, tag=bare, latest=True), selection)
    commit = _commit(bare, runs) if kind in ("commit", "") else None
    begins_a_run = not kind and any(run.id.startswith(bare) for run in runs)
    if commit and begins_a_run:
        raise InputError(f"{bare!r} could be a run or a commit; write run:{bare} or commit:{bare}")
    if begins_a_run:
        return find_side(store, f"run:{bare}", selection)
    if commit:
        if not (found := [run for run in runs if run.commit == commit]):
            raise InputError(f"no run in {store.url} is of commit {commit[:12]}")
        changes = " (with changes)" if any(run.dirty for run in found) else ""
        return of_runs(f"commit {commit[:7]}{changes}", found)
    names = {
        "backend": backends,
        "tag": {run.tag for run in runs},
        "commit": {run.commit[:7] for run in runs},
    }
    known = (
        names[kind] if kind else {"last", "baseline", *backends, *names["commit"], *(run.id for run in runs)}
    )
    raise unknown(kind or "run, commit, backend or baseline", bare, known - {""}, f"in {store.url}")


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
    """The latest earlier run under the same tag that has a suite and backend in common with this one."""

    def suites(of: Run) -> set[tuple[str, str, str]]:
        return {(each.module, each.suite, each.backend) for each in store.counts(Filter(run_ids=(of.id,)))}

    ours = suites(run)
    earlier = [each for each in store.runs() if (each.started, each.id) < (run.started, run.id)]
    return next((each for each in reversed(earlier) if each.tag == run.tag and ours & suites(each)), None)
