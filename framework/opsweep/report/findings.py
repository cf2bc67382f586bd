"""What the HTML and Markdown reports both say."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from opsweep import query
from opsweep.analysis.triage import Group, Triage, triage_store
from opsweep.model import FAILURES, Selection
from opsweep.report.news import News, find_news
from opsweep.report.trend import RunTotals, recent_runs
from opsweep.store import Count, Store

MAX_GROUPS = 40
EXACT_UP_TO = 50_000
"""With more results, the groups rest on a sample, and only changes of verdict are looked for."""


@dataclass(frozen=True)
class Findings:
    selection: Selection
    counts: list[Count]
    runs: list[RunTotals]
    """Oldest first."""
    older_runs: int
    news: News
    triage: Triage

    @cached_property
    def totals(self) -> dict[str, Any]:
        return query.tally(self.counts)

    @cached_property
    def _new(self) -> set[str]:
        return {each.vector_id for each in self.news.changes.get("newly_failing", ())}

    @cached_property
    def groups(self) -> list[Group]:
        """Those with new failures come first, and those that were all expected last."""
        return sorted(
            self.triage.groups, key=lambda each: (not self.is_new(each), each.expected == each.count)
        )

    def is_new(self, group: Group) -> bool:
        return not self._new.isdisjoint(group.vector_ids)

    @property
    def state(self) -> str:
        if self.totals["failed"]:
            return "failed"
        return "not_run" if self.warnings or self.totals["not_run"] == self.totals["total"] else "passed"

    @property
    def headline(self) -> str:
        totals = self.totals
        ran = totals["total"] - totals["not_run"]
        if not ran:
            return f"Nothing ran, of {_many(totals['total'], 'vector')}"
        if not totals["failed"]:
            return f"No {'unexpected ' * bool(totals['xfailed'])}failure in {_many(ran, 'result')}"
        new = sum(each.after in FAILURES for each in self.news.changes.get("newly_failing", ()))
        return f"{totals['failed']:,} of {_many(ran, 'result')} failed" + f", {new:,} of them new" * bool(new)

    @property
    def scope(self) -> list[str]:
        chosen, last = self.selection, self.runs[-1] if self.runs else None
        if chosen.run_id and last:
            parts = [f"Run {last.run.id}"]
        else:
            parts = [
                "Every result"
                if chosen.all or chosen.data_seed is not None
                else "Each vector's latest result"
            ]
        parts.append(_many(len({each.module for each in self.counts}), "module"))
        parts.append(", ".join(sorted({each.backend for each in self.counts})))
        narrowed = [
            *chosen.modules,
            *chosen.suites,
            *chosen.vector_ids,
            *chosen.where,
            *chosen.statuses,
            *chosen.kinds,
            *(f"not {name}" for name in chosen.skip_modules),
            *(f"{each.metric}{each.op}{each.value:g}" for each in chosen.thresholds),
            *[f"tag {chosen.tag}"] * bool(chosen.tag),
            *[f"data seed {chosen.data_seed}"] * (chosen.data_seed is not None),
        ]
        parts += [f"only {', '.join(narrowed)}"] * bool(narrowed)
        if last:
            parts.append(f"{'started' if chosen.run_id else 'last run'} {last.started} UTC")
            if last.run.commit:
                parts.append(f"commit {last.run.commit[:7]}" + " with changes" * last.run.dirty)
        return parts

    @property
    def warnings(self) -> list[str]:
        """Why the totals may look better than things are."""
        warnings = []
        if self.runs and self.runs[-1].run.finished is None:
            warnings.append(f"Run {self.runs[-1].run.id} has not finished.")
        if down := sum(each.results for each in self.counts if each.kind == "infrastructure"):
            warnings.append(
                f"{_many(down, 'vector')} could not be run, as a device or a module would not open."
            )
        if missing := len(self.news.changes.get("missing", ())):
            warnings.append(f"There is no result for {_many(missing, 'vector')} that ran before.")
        return warnings


def gather(store: Store, selection: Selection, counted: list[Count], baseline: Path | None) -> Findings:
    totals = query.tally(counted)
    large = totals["total"] > EXACT_UP_TO
    runs, older = recent_runs(store, selection)
    news = find_news(store, selection, counted, runs, baseline, verdicts_only=large)
    triage = Triage((), 0, 0)
    if totals["failed"] + totals["xfailed"]:
        triage = triage_store(store, selection, limit=MAX_GROUPS, most=EXACT_UP_TO if large else None)
    return Findings(selection, counted, runs, older, news, triage)


def _many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
