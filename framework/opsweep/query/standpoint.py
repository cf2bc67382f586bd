"""Which failures stand, as seen from one checkout or run.

A store keeps a failure until it is cleared for good. Branches and uncommitted edits come and go, so the rest
is worked out here: a result counts if the code that it tested is in the history of the code in question.
"""

import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from opsweep.model import FAILURES, Result, Run
from opsweep.project import (
    WorkingTree,
    checkout_at,
    differs_from,
    git,
    is_ancestor,
    project_name,
    python_digest,
    shares_a_change,
    sweeps_folder,
    working_tree,
)
from opsweep.settings import settings
from opsweep.store import Filter, Store
from opsweep.store.dropped import departed
from opsweep.store.intake import identity
from opsweep.store.standing import standing


def _checkout_for(run: Run) -> WorkingTree | None:
    """The code here, if the run was meant to test it: it has your tag, or was made in this folder."""
    if not run.is_of(project_name()):
        return None
    here = working_tree(run.request.get("sweeps"))
    return here if run.tag == settings().tag or _was_made_in(run, here) else None


def _was_made_in(run: Run, here: WorkingTree) -> bool:
    return (run.host, run.folder) == (platform.node(), str(here.folder))


def outdated(run: Run) -> str:
    """How the code that is checked out differs from what the run tested; empty if it doesn't."""
    if not (run.commit or run.sources) or not (here := _checkout_for(run)):
        return ""
    if run.commit and here.code.commit and not _has_tree_of(run, here):
        if run.commit == here.code.commit:
            return "the uncommitted edits differ"
        return f"it ran at commit {run.commit[:10]}, and this is {here.code.commit[:10]}"
    if not _was_made_in(run, here):
        return ""
    for path, digest in run.sources.items():
        if python_digest(path) != digest:
            return f"{path} has changed"
    for folder, tree in {each.folder: each.tree for each in run.libraries.values()}.items():
        if checkout_at(Path(folder)).code.tree != tree:
            return f"{folder} has changed"
    return ""


def _has_tree_of(run: Run, here: WorkingTree) -> bool:
    if run.tree:
        return run.tree == here.code.tree
    # opsweep 0.1 recorded a commit, and only whether there were edits.
    return (run.dirty and run.commit == here.code.commit) or not differs_from(run.commit, here.folder)


def up_to_here(runs: list[Run]) -> list[Run]:
    """Without the newest runs, if they are of other branches and the one before them tested the code here."""
    if len({(run.commit, *run.commits.values()) for run in runs}) < 2 or not outdated(runs[-1]):
        return runs
    point = Standpoint(runs)
    for count in range(len(runs), 0, -1):
        run = runs[count - 1]
        if point.is_code_of(run) and not outdated(run):
            return runs[:count]
        if point.follows(run):
            break
    return runs


class Standpoint:
    """The code that is asked about, in the repository of the sweeps and in that of each library."""

    def __init__(self, runs: Sequence[Run], named: Run | None = None) -> None:
        """Of one project's runs under one tag: the named one, or else your checkout, or else their newest."""
        here = _checkout_for(named or runs[-1])
        if here and here.code.commit and (not named or named.tree == here.code.tree):
            self._sweeps = _Repository(here, runs)
        else:
            self._sweeps = _Repository(
                WorkingTree(named or _newest(runs), {}, here.folder if here else Path()), runs
            )
        # Only a run that was made here says where this checkout's libraries are.
        guides = [named] if named else [run for run in runs if here and _was_made_in(run, here)]
        self._libraries: dict[str, _Repository] = {}
        checkout = cache(checkout_at)
        for name, guide in {name: run for run in guides for name in run.libraries}.items():
            tested = guide.in_library(name)
            there = checkout(Path(tested.folder))
            if named and tested.tree != there.code.tree:
                there = WorkingTree(tested, {}, there.folder)
            if there.code.commit:
                users = [run.in_library(name) for run in runs if name in run.libraries]
                self._libraries[name] = _Repository(there, users)

    def _ask(self, question: Callable[..., bool], *runs: Run) -> Iterator[bool]:
        """The answer in each repository that all the runs used."""
        yield question(self._sweeps, *runs)
        for name, library in self._libraries.items():
            if all(name in run.libraries for run in runs):
                yield question(library, *(run.in_library(name) for run in runs))

    def is_code_of(self, run: Run) -> bool:
        return all(self._ask(_Repository.is_code_of, run))

    def follows(self, run: Run) -> bool:
        """Whether the run's commits are surely in this code's history."""
        return all(self._ask(_Repository.follows, run))

    def may_have(self, run: Run) -> bool:
        """Whether the run's failures may be this code's."""
        return all(self._ask(_Repository.may_have, run))

    def has(self, run: Run) -> bool:
        """Whether its passes surely are."""
        return all(self._ask(_Repository.has, run))

    def outdates(self, later: Run, earlier: Run) -> bool:
        return all(self._ask(_Repository.outdates, later, earlier))

    def is_aside(self, run: Run, passed: bool) -> bool:
        """Whether a result has no place in this code's past or future."""
        return any(self._ask(partial(_Repository.is_aside, passed=passed), run))

    def is_in_line_with(self, run: Run) -> bool:
        """If this holds for some runs, the store's own flags are right for them."""
        return all(self._ask(_Repository.is_in_line_with, run))


class _Repository:
    """A standpoint's answers, as far as one repository goes."""

    def __init__(self, checkout: WorkingTree, runs: Sequence[Run]) -> None:
        code, self._files, self._folder = checkout
        # A shallow clone can't count the commits of one second, as an earlier run could.
        orders = [each.commit_order.get(code.commit, (0, 0)) for each in (code, *runs)]
        self._code = replace(code, commit_order={code.commit: max(orders)}) if self._files else code
        self._runs = runs
        self._is_ancestor = cache(is_ancestor)
        self._shares_a_change = cache(shares_a_change)

    def _descends(self, later: Run, earlier: Run) -> bool | None:
        if not (later.commit and earlier.commit) or later.commit == earlier.commit:
            return True
        if later.tree and later.tree == earlier.tree:
            return True
        is_older = replace(later, commits={}).is_behind(earlier)
        # An amended or rebased commit takes the place of the one before it.
        if later.branch and later.branch == earlier.branch and not is_older:
            return True
        if (known := self._is_ancestor(earlier.commit, later.commit, self._folder)) is not None:
            return known
        if is_older:
            return False
        return True if later.branch == earlier.branch else None

    def _may_descend(self, later: Run, earlier: Run) -> bool:
        if self._descends(later, earlier) is not False:
            return True
        return self._shares_a_change(later.commit, earlier.commit, self._folder)

    def _kept(self, run: Run) -> set[str]:
        """Those of the run's uncommitted edits that have not been undone."""
        if self._files:
            return {path for path, before in run.edits.items() if self._files.get(path, "") != before}
        if run.commit == self._code.commit and run.tree != self._code.tree:
            return run.edits.keys() & self._code.edits
        return set(run.edits) if run.tree == self._code.tree else set()

    def _is_undone(self, run: Run) -> bool:
        """Whether one of its edits is gone. If a later run lacked it, the file has been edited anew."""
        if not run.edits or run.tree == self._code.tree:
            return False
        later = (
            each
            for each in self._runs
            if each.tree and each.commit == run.commit and each.started > run.started
        )
        return any(run.edits.keys() - each for each in [self._kept(run), *(each.edits for each in later)])

    def is_code_of(self, run: Run) -> bool:
        return bool(run.tree) and run.tree == self._code.tree

    def follows(self, run: Run) -> bool:
        return bool(self._descends(self._code, run))

    def may_have(self, run: Run) -> bool:
        return self._may_descend(self._code, run)

    def has(self, run: Run) -> bool:
        return self.follows(run) and not self._is_undone(run)

    def outdates(self, later: Run, earlier: Run) -> bool:
        if later.commit == earlier.commit and not self._kept(earlier) <= later.edits.keys():
            return False
        # The very code that failed is back, as after a fix was reverted.
        if self.is_code_of(earlier) and later.tree and not self.is_code_of(later):
            return False
        has_older_library = replace(later, commit="").is_behind(earlier)
        return not has_older_library and self._may_descend(later, earlier)

    def is_aside(self, run: Run, passed: bool) -> bool:
        if passed and self._files and self._is_undone(run):
            return True
        return not self.may_have(run) and self._descends(run, self._code) is False

    def is_in_line_with(self, run: Run) -> bool:
        return not run.commit or (self._code.succeeds(run) and run.edits.keys() == self._code.edits.keys())


def _newest(runs: Sequence[Run]) -> Run:
    """On the branch that you are on, if there is one."""
    branch = git("branch", "--show-current")
    return next((run for run in reversed(runs) if [run.branch] == branch), runs[-1])


def seen_from(store: Store, chosen: Filter, named: Run | None = None) -> Filter:
    """The filter, with what is the latest from a run, or else from the checkout."""
    runs = [run for run in store.runs() if chosen.tag in (None, run.tag) and run.id not in chosen.skip_runs]
    if named:
        runs = [run for run in runs if run.tag == named.tag and run.is_of(named.project)]
    failures = Filter(chosen.modules, chosen.suites, chosen.vector_ids, backend=chosen.backend)
    hidden, revived = set[tuple[str, str, int]](), set[tuple[str, str, int]]()
    for ours in _histories(runs):
        point = named if named in ours else None
        flagged, stands = _reconsidered(store, replace(failures, tag=ours[0].tag), ours, point)
        hidden |= flagged - stands
        revived |= stands - flagged
    return replace(chosen, hidden=frozenset(hidden), revived=frozenset(revived))


def _histories(runs: list[Run]) -> Iterator[list[Run]]:
    """The runs that can bear on each other: those of one tag, project and repository of sweeps."""
    given = {run.request.get("sweeps") for run in runs if run.commit}
    roots = dict.fromkeys(given, "")
    if len(given) > 1:
        roots = {each: str(git("rev-parse", "--show-toplevel", folder=sweeps_folder(each))) for each in given}
    repository = {run.id: roots[run.request.get("sweeps")] for run in runs if run.commit}
    for tag, project, root in {(run.tag, run.project, repository[run.id]) for run in runs if run.commit}:
        ours = [
            run
            for run in runs
            if run.tag == tag and run.is_of(project) and repository.get(run.id, root) == root
        ]
        if project or not any(run.project for run in ours):
            yield ours


def _reconsidered(store: Store, chosen: Filter, runs: list[Run], named: Run | None) -> tuple[set, set]:
    """Of the vectors whose failures the standpoint may bear on: the flagged results, and those that stand."""
    by_id = {run.id: run for run in runs}
    latest = replace(chosen, run_ids=tuple(by_id), latest=True)
    failing = replace(latest, statuses=FAILURES)
    trees = {(run.tree, *(each.tree for each in run.libraries.values())) for run in runs}
    if len(trees) < 2 and not store.counts(failing):
        return set(), set()
    point = Standpoint(runs, named)
    astray = [at for at, run in enumerate(runs) if not point.is_in_line_with(run)]
    earlier = tuple(run.id for run in runs[: astray[-1] + 1]) if astray else ()
    doubtful = list(store.results(replace(failing, run_ids=earlier))) if earlier else []
    if returned := _returned_to(runs, point):
        doubtful += store.results(replace(failing, run_ids=returned, latest=False))
    if not doubtful:
        return set(), set()
    flagged = list(store.of_vectors(latest, {each.vector_id for each in doubtful}))
    failures = list({identity(each): each for each in flagged + doubtful if each.status in FAILURES}.values())
    # The store has each suite as the newest run left it, which may have been on another branch.
    newest = {name: _newest_of(name, runs) for name in {each.module for each in failures}}
    listed = (
        each
        for each in failures
        if point.has(run := newest[each.module]) and point.outdates(run, by_id[each.run_id])
    )
    gone = set(map(identity, departed(store, runs[0].tag, listed, by_id)))
    found = _what_stands(
        store, chosen, [each for each in failures if identity(each) not in gone], by_id, point
    )
    left = {each.vector_id for each in failures if identity(each) not in gone}
    found += [each for each in flagged if each.vector_id not in left and each.status not in FAILURES]
    return set(map(identity, flagged)), set(map(identity, found))


def _returned_to(runs: list[Run], point: Standpoint) -> tuple[str, ...]:
    """Runs of this very code, whose failures a later run of other code may have cleared in the store."""
    left = max((run.started for run in runs if not point.is_code_of(run)), default=0.0)
    ours = [run for run in runs if point.is_code_of(run)]
    return tuple(run.id for run in ours if run.started < left and run.has_code_of(ours[-1]))


def _newest_of(module: str, runs: list[Run]) -> Run:
    asked = (run for run in reversed(runs) if module in run.fingerprints or (run.planned and not run.scope))
    return next(asked, runs[-1])


def _what_stands(
    store: Store, chosen: Filter, failures: list[Result], runs: dict[str, Run], point: Standpoint
) -> list[Result]:
    """Goes back through the runs for no longer than an older result could change the answer."""
    found: dict[str, list[Result]] = {each.vector_id: [] for each in failures}
    for each in failures:
        if point.may_have(runs[each.run_id]):
            found[each.vector_id].append(each)
    undecided = set(found)
    for run in reversed(runs.values()):
        if undecided and point.has(run):
            for each in store.of_vectors(replace(chosen, run_ids=(run.id,)), undecided):
                if each.status not in FAILURES:
                    found[each.vector_id].append(each)
            stand = list(standing((each for key in undecided for each in found[key]), runs, point.outdates))
            older = {each.vector_id for each in stand if runs[each.run_id].started < run.started}
            places = {_place(each) for each in stand}
            undecided &= older | {each.vector_id for each in failures if _place(each) not in places}
    return _once_each(
        standing((each for alike in found.values() for each in alike), runs, point.outdates), runs, point
    )


def _place(result: Result) -> tuple[str, str, str]:
    return result.vector_id, result.backend, result.arch


def _once_each(results: Iterable[Result], runs: dict[str, Run], point: Standpoint) -> list[Result]:
    """Where several runs fail on the same data, the newest of those that surely count speaks for them."""
    ordered = sorted(results, key=lambda each: (point.has(runs[each.run_id]), each.time))
    speaker = {(_place(each), each.data_seed): each.run_id for each in ordered}
    return [each for each in ordered if speaker[_place(each), each.data_seed] == each.run_id]
