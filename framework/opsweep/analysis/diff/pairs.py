"""Pairing up two sides' vectors, a module at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.diff.changes import CHANGES, DRIFT, REGRESSIONS, Change, drifts, verdict_change
from opsweep.analysis.diff.sides import BaselineSide, Side, State, States, StoredSide, find_side, previous_run
from opsweep.analysis.signature import FAILED
from opsweep.errors import InputError
from opsweep.model import Run, Selection
from opsweep.store import Store

_EVERYTHING = Selection()
NOT_SELECTED = "not selected"


class NothingInCommon(InputError):
    """No vector ran on both sides."""


class Diff(Struct, frozen=True):
    before: str
    after: str
    compared: int
    """The vectors that ran before and have a result now."""
    changes: list[Change]
    """In the order of `CHANGES`."""

    def counts(self) -> dict[str, int]:
        return dict(Counter(each.change for each in self.changes))

    @property
    def regressions(self) -> list[Change]:
        return [each for each in self.changes if each.change in REGRESSIONS]


def diff(
    store: Store,
    before: str | None = None,
    after: str = "last",
    selection: Selection = _EVERYTHING,
    *,
    drift: float = DRIFT,
    verdicts_only: bool = False,
) -> Diff:
    """What changed. Without `before`, since the run that came before `after`.

    `verdicts_only` is the quick form for a report. It finds the same regressions, but reads only the vectors
    that fail on either side or may have stopped or gone, so it tells of no drift and of nothing added.
    """
    query.resolve(store, replace(selection, vector_ids=(), where=(), all=True))
    new = find_side(store, after, selection)
    gaps = new.gaps() if isinstance(new, StoredSide) else []
    if after.removeprefix("run:") == "last" and new.runs:
        gaps += query.staleness(new.runs[0])
    if gaps and not new.modules:
        raise NothingInCommon(
            "\n".join([f"{new.label} has no selected result", *(each.text for each in gaps)])
        )
    old = find_side(store, _run_before(store, new) if before is None else before, selection)
    if isinstance(old, StoredSide) and isinstance(new, StoredSide) and old.chosen == new.chosen:
        raise InputError(f"{old.label} and {new.label} are the same results")
    compared, changes = _compare(old, new, drift, verdicts_only)
    if not (compared or (verdicts_only and _overlap(old, new, isinstance(old, BaselineSide)))):
        empty = next((side for side in (new, old) if not side.modules), None)
        why = f"{empty.label} has no selected result" if empty else "no vector ran in both"
        raise NothingInCommon(f"nothing to compare between {old.label} and {new.label}: {why}")
    if before and isinstance(old, BaselineSide) and isinstance(new, StoredSide) and new.runs:
        for backend in sorted(old.backends - new.backends):
            on_it = replace(selection, backend=backend)
            theirs = find_side(store, before, on_it)
            changes = [each for each in changes if each.backend != backend]
            if run := _same_code_on(backend, new):
                side = find_side(store, f"run:{run.id}", on_it)
                gaps += (
                    [each for each in side.gaps() if each not in gaps] if isinstance(side, StoredSide) else []
                )
                count, found = _compare(theirs, side, drift, verdicts_only)
                compared, changes = compared + count, changes + found
            else:
                changes += _unanswered(
                    theirs, f"no run of this code on {backend}; `--backend` checks one alone"
                )
    changes += [Change("incomplete", "", gap.module, "", "", "", None, None, gap.text, None) for gap in gaps]
    changes = [each for each in changes if not verdicts_only or each.change != "added"]
    changes.sort(key=lambda each: (CHANGES.index(each.change), each.module, each.suite, each.vector_id))
    return Diff(old.label, new.label, compared, changes)


def _compare(old: Side, new: Side, drift: float, verdicts_only: bool) -> tuple[int, list[Change]]:
    """How many vectors were compared, and their changes."""
    gate = isinstance(old, BaselineSide)
    carried = new.carried() if isinstance(new, StoredSide) else {}
    compared, changes = 0, []
    for module in sorted(old.modules | new.modules | carried.keys()):
        held = carried.get(module, {})
        whole = not verdicts_only or _may_lack(old, new, module)
        olds, news = (old.states(module), new.states(module)) if whole else _suspects(old, new, module, held)
        found = []
        for was, now in _pairs(olds, news, same_backend=gate):
            compared += bool(was and was.ran)
            if change := verdict_change(was, now):
                found.append(Change.of(change[0], module, was, now, change[1]))
            elif was and now.ran and not verdicts_only:
                found += [Change.of(name, module, was, now, text) for name, text in drifts(was, now, drift)]
        found += _absences(new, module, _absent(olds, news, gate), gate) if whole else ()
        if held and isinstance(new, StoredSide):
            held = held if gate else {key: held[key] for key in held.keys() & news}
            pairs = _pairs(olds, held, same_backend=gate)
            found = _with_carried(
                found, module, (each for each in pairs if not _is_given_up(*each, news)), old, new
            )
        changes += found
    for side in (old, new):
        if isinstance(side, StoredSide):
            side.check_names()
    return compared, changes


def _same_code_on(backend: str, side: StoredSide) -> Run | None:
    """A baseline may serve several backends. For each, the newest run of the same code answers."""
    last = side.runs[-1]
    ours = (run for run in reversed(side.known.values()) if run.tag == last.tag and run.is_of(last.project))
    return next((run for run in ours if backend in run.backend.split(",") and run.has_code_of(last)), None)


def _unanswered(old: Side, why: str) -> list[Change]:
    return [
        Change.of("missing", module, each, None, why)
        for module in old.modules
        for states in old.states(module).values()
        for each in states
        if each.ran
    ]


def _is_given_up(was: State | None, failure: State, news: States) -> bool:
    """Whether a vector that once failed didn't run on the earlier side, and still doesn't."""
    own = [each for each in news.get(failure.vector_id, ()) if each.backend == failure.backend]
    return bool(was and not was.ran and not any(each.ran for each in own))


def _with_carried(
    found: list[Change], module: str, held: Iterable[tuple[State | None, State]], old: Side, new: StoredSide
) -> list[Change]:
    """A failure that still stands is not fixed, and is news unless the earlier side came after it."""
    regressed = {(each.vector_id, each.backend) for each in found if each.change in REGRESSIONS}
    failing, more = set(), []
    for was, now in held:
        failing.add(case := (now.vector_id, now.backend))
        run = max((new.known[each.run_id] for each in now.results), key=lambda each: each.started)
        is_news = not old.runs or run.started > old.runs[-1].started
        if is_news and case not in regressed and (change := verdict_change(was, now)):
            detail = (
                f"{change[1]}; in run {run.id}, and no later run has cleared it; see `opsweep run --failed`"
            )
            more.append(Change.of(change[0], module, was, now, detail))
    kept = [
        each for each in found if each.change in REGRESSIONS or (each.vector_id, each.backend) not in failing
    ]
    return kept + more


def _run_before(store: Store, side: Side) -> str:
    if not side.runs or not (run := previous_run(store, side.runs[0])):
        said = f"no earlier run has a suite in common with {side.label} and is in its history"
        raise InputError(f"{said}; name what to compare with")
    return f"run:{run.id}"


def _overlap(old: Side, new: Side, gate: bool) -> bool:
    shared = old.modules & new.modules
    return any(not gate or old.sizes(module) & new.sizes(module) for module in shared)


def _may_lack(old: Side, new: Side, module: str) -> bool:
    """Whether the later side may lack some of the module's vectors. It reads no result to tell."""
    if old.sizes(module) != new.sizes(module):
        return bool(old.sizes(module))
    if not (isinstance(old, BaselineSide) and isinstance(new, StoredSide)):
        return False
    states = [each for alike in old.states(module).values() for each in alike]
    # One vector shows whether the architecture is still the same.
    first = states[0]
    if _absent({first.vector_id: [first]}, new.states(module, ids=[first.vector_id]), gate=True):
        return True
    return any(
        new.dropped(module, suite, (each.vector_id for each in states if each.suite == suite))
        for suite in {each.suite for each in states}
    )


def _suspects(old: Side, new: Side, module: str, held: States) -> tuple[States, States]:
    stopped = new.not_run(module) > old.not_run(module)
    olds, news = old.states(module, FAILED), new.states(module, (*FAILED, "NOT_RUN") if stopped else FAILED)
    ids = {*olds, *news, *held}
    if len(old.runs) > 1 or len(new.runs) > 1:  # a later run of the commit may have passed
        return old.states(module, ids=ids), new.states(module, ids=ids)
    return old.states(module, ids=ids - olds.keys()) | olds, new.states(module, ids=ids - news.keys()) | news


def _pairs(olds: States, news: States, same_backend: bool) -> Iterator[tuple[State | None, State]]:
    """Each later state, with the earlier one of its backend and architecture, or else the only other one."""
    for vector_id, states in news.items():
        earlier = olds.get(vector_id, [])
        for now in states:
            alike = [each for each in earlier if each.backend == now.backend]
            same = [each for each in alike if each.arch == now.arch]
            # A worker that dies before its device opens has no architecture to tell.
            same = same or [each for each in alike if "" in (each.arch, now.arch)]
            if not same and not same_backend:
                taken = {(each.backend, each.arch) for each in states}
                same = [each for each in alike or earlier if (each.backend, each.arch) not in taken]
            yield (same[0] if same else None), now


def _absent(olds: States, news: States, gate: bool) -> list[State]:
    """What ran before and has no later result.

    A baseline may serve several backends and architectures, of which a run covers one. So its vector is
    absent from one of them only if it now runs on none that the baseline has it on.
    """
    absent = []
    for key, states in olds.items():
        if key not in news or (gate and not any(was for was, _ in _pairs(olds, {key: news[key]}, True))):
            absent += [each for each in states if each.ran]
    return absent


def _absences(new: Side, module: str, absent: list[State], gate: bool) -> list[Change]:
    """Against a baseline each is missing. Between runs, not if its suite lost it or it wasn't asked for."""
    changes = []
    for suite in dict.fromkeys(each.suite for each in absent):
        states = [each for each in absent if each.suite == suite]
        ids = [each.vector_id for each in states]
        dropped = new.dropped(module, suite, ids) if isinstance(new, StoredSide) else set()
        skipped = not gate and all(query.was_to_skip(run, module, suite) for run in new.runs)
        for each in states:
            if each.vector_id in dropped:
                change, why = "missing" if gate else "removed", "no longer in its suite"
            elif skipped:
                change, why = "removed", NOT_SELECTED
            else:
                place = ", ".join(filter(None, (each.backend, each.arch)))
                change, why = "missing", f"no result on {place} in {new.label}"
            changes.append(Change.of(change, module, each, None, why))
    return changes
