"""How often triage finds the true rule and cause of a planted fault, and whether it confirms a wrong rule.

Each fault is a condition inside a real kernel, which 40 vectors of its default sweep meet. The rule is true
if it predicts every one of 200 other vectors, which are run only after triage has ended. A fault that depends
on the order of the calls has no rule, and its cause is `state`.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from planted_faults import FAMILIES, source

from opsweep.analysis.triage import triage
from opsweep.analysis.triage.causes import with_causes
from opsweep.analysis.triage.faults import Fault, unrelated_parts
from opsweep.analysis.triage.laboratory import SECONDS, Laboratory
from opsweep.analysis.triage.table import Table
from opsweep.isolation import Template
from opsweep.model import Result, Selection
from opsweep.modules import find_folder
from opsweep.runner import Request, run_sweeps
from opsweep.store import Filter, Store, open_store


class Score(NamedTuple):
    family: str
    condition: str
    rule: str
    evidence: str
    true_on_the_record: bool
    true_rule: bool
    true_cause: bool
    confirmed: bool
    seconds: float


def predicts(faults: list[Fault], unseen: list[Result]) -> bool:
    said = np.zeros(len(unseen), bool)
    for part in (each for fault in faults for each in unrelated_parts(fault)):
        if part.rule is None:
            return False
        for rule in (part.rule, *(part.finding.others if part.finding else ())):
            said |= rule.covers(Table(unseen, part.evidence.bands), np.arange(len(unseen)))
    return said.tolist() == [each.failed for each in unseen]


def score(
    store: Store, template: Template, folder: Path, name: str, kind: str, condition: str, budget: float
) -> Score | None:
    """None if the sweep has under two failures or passes, which leaves nothing to tell apart."""

    def run(suite: str) -> list[Result]:
        request = Request(Selection(modules=(name,), suites=(suite,)), sweeps=str(folder))
        report = run_sweeps(store, template, request, workers=1)
        assert not report.errors, report.errors
        return list(store.results(Filter(run_ids=(report.run.id,))))

    record, before, after = run("swept"), list[Fault](), list[Fault]()
    if not 2 <= sum(each.failed for each in record) <= len(record) - 2:
        return None
    laboratory = Laboratory(store, template, find_folder(folder), budget)

    def test(fault: Fault) -> list[Fault]:
        before.append(fault)
        after.extend(tested := laboratory(fault))
        return tested

    start = time.perf_counter()
    found = with_causes(triage(record, test=test), store, template, find_folder(folder))
    groups, seconds = found.groups, time.perf_counter() - start
    if (cause := FAMILIES[kind].cause) == "state":
        on_the_record, true = (
            all(each.rule is None for each in before),
            all(each.rule is None for each in groups),
        )
    else:
        unseen = run("unseen")
        on_the_record, true = predicts(before, unseen), predicts(after, unseen)
    return Score(
        kind,
        condition,
        "; ".join(f"{each.rule} ({each.cause})" for each in groups),
        "; ".join(each.evidence for each in groups),
        on_the_record,
        true,
        all(each.cause == cause for each in groups),
        any(each.confirmed for each in groups),
        seconds,
    )


def scores(each_kind: int, seed: int, only: str | None = None, seconds: float = SECONDS) -> Iterator[Score]:
    with tempfile.TemporaryDirectory() as top, Template() as template:
        (folder := Path(top, "sweeps")).mkdir()
        with open_store(Path(top, "results.db"), create=True) as store:
            for kind, family in FAMILIES.items():
                random, done = Random(f"{kind} {seed}"), 0
                while done < each_kind and only in (None, kind):
                    condition, text = source(family, random)
                    (file := folder / f"m{random.getrandbits(40)}.py").write_text(text)
                    if found := score(store, template, folder, file.stem, kind, condition, seconds):
                        done += 1
                        yield found
                    file.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=20, help="faults of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", help="one kind")
    parser.add_argument("--misses", action="store_true", help="list the rules that are wrong or unconfirmed")
    options, totals, times = parser.parse_args(), dict[str, Counter[str]](), []
    for each in scores(options.each, options.seed, options.only):
        times.append(each.seconds)
        totals.setdefault(each.family, Counter()).update({
            "planted": 1,
            "true on the record alone": int(each.true_on_the_record),
            "true rule and cause": int(each.true_rule and each.true_cause),
            "confirmed": int(each.confirmed),
            "confirmed, but wrong": int(each.confirmed and not each.true_rule),
        })  # fmt: skip
        is_true = each.true_rule and each.true_cause
        if options.misses and not (is_true and (each.confirmed or not each.evidence)):
            word = "true" if is_true else "WRONG"
            print(f"{word}: {each.condition} -> {each.rule} ({each.evidence})", flush=True)
    names = list(next(iter(totals.values())))
    print(f"| faults | {' | '.join(names)} |")
    for kind, counts in totals.items():
        print(f"| {kind} | {' | '.join(str(counts[name]) for name in names)} |")
    print(f"seconds for a module: median {np.median(times):.1f}, most {max(times):.1f}")


if __name__ == "__main__":
    main()
