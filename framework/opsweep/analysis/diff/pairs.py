"""Pairing up two sides' vectors, a module at a time."""

from collections import Counter
from collections.abc import Iterator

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
_NARROWING = ("failed", "thinning", "vector_files", "origin")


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

    `verdicts_only` is the quick form for a report. It reads only the vectors that fail on either side or
    may have stopped, so it tells of no drift and of nothing added, missing or removed, and is no gate.
    """
    query.resolve(store, replace(selection, vector_ids=(), where=()))
    new = find_side(store, after, selection)
    old = find_side(store, _run_before(store, new) if before is None else before, selection)
    if isinstance(old, StoredSide) and isinstance(new, StoredSide) and old.chosen == new.chosen:
        raise InputError(f"{old.label} and {new.label} are the same results")
    gate = isinstance(old, BaselineSide)
    changes, compared = [], 0
    for module in sorted(new.modules if verdicts_only else old.modules | new.modules):
        olds, news = (
            _suspects(old, new, module) if verdicts_only else (old.states(module), new.states(module))
        )
        for was, now in _pairs(olds, news, same_backend=gate):
            compared += bool(was and was.ran)
            if change := verdict_change(was, now):
                changes.append(Change.of(change[0], module, was, now, change[1]))
            elif was and now.ran and not verdicts_only:
                changes += [Change.of(name, module, was, now, text) for name, text in drifts(was, now, drift)]
        absent = [each for key, states in olds.items() if key not in news for each in states if each.ran]
        changes += () if verdicts_only else _absences(new, module, absent, gate)
    for side in (old, new):
        if isinstance(side, StoredSide):
            side.check_names()
    if not (old.modules & new.modules if verdicts_only else compared):
        empty = next((side for side in (new, old) if not side.modules), None)
        why = f"{empty.label} has no selected result" if empty else "no vector ran in both"
        raise NothingInCommon(f"nothing to compare between {old.label} and {new.label}: {why}")
    changes = [each for each in changes if not verdicts_only or each.change != "added"]
    changes.sort(key=lambda each: (CHANGES.index(each.change), each.module, each.suite, each.vector_id))
    return Diff(old.label, new.label, compared, changes)


def _run_before(store: Store, side: Side) -> str:
    if not side.runs or not (run := previous_run(store, side.runs[0])):
        raise InputError(f"no earlier run has a suite in common with {side.label}; name what to compare with")
    return f"run:{run.id}"


def _suspects(old: Side, new: Side, module: str) -> tuple[States, States]:
    stopped = new.not_run(module) > old.not_run(module)
    olds, news = old.states(module, FAILED), new.states(module, (*FAILED, "NOT_RUN") if stopped else FAILED)
    if len(old.runs) > 1 or len(new.runs) > 1:  # a later run of the commit may have passed
        return old.states(module, ids={*olds, *news}), new.states(module, ids={*olds, *news})
    return old.states(module, ids=news.keys() - olds) | olds, new.states(
        module, ids=olds.keys() - news
    ) | news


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


def _absences(new: Side, module: str, absent: list[State], gate: bool) -> list[Change]:
    """A vector with no later result is missing, unless its suite lost it or the run was asked to skip it."""
    changes = []
    for suite in dict.fromkeys(each.suite for each in absent):
        states = [each for each in absent if each.suite == suite]
        ids = [each.vector_id for each in states]
        dropped = new.dropped(module, suite, ids) if isinstance(new, StoredSide) else set()
        skipped = not gate and all(_was_to_skip(run, module, suite) for run in new.runs)
        for each in states:
            if each.vector_id in dropped or skipped:
                why = "no longer in its suite" if each.vector_id in dropped else "not selected"
                changes.append(Change.of("removed", module, each, None, why))
            else:
                changes.append(Change.of("missing", module, each, None, f"no result in {new.label}"))
    return changes


def _was_to_skip(run: Run, module: str, suite: str) -> bool:
    asked = run.request.get("selection", {})
    chosen = Selection(**{name: tuple(asked.get(name, ())) for name in ("modules", "skip_modules", "suites")})  # type: ignore[arg-type]
    some = any(map(run.request.get, _NARROWING)) or asked.get("vector_ids") or asked.get("where")
    return not chosen.has(module, suite) or bool(some and run.finished and "shard" not in run.request)
