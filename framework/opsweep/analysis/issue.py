"""A bug report in Markdown: the rule, the cause, the environment and a unit test."""

from collections.abc import Sequence

from msgspec.structs import replace

from opsweep.analysis.markdown import block, table, text
from opsweep.analysis.signature import signature
from opsweep.analysis.triage import Group, percent, triage_store
from opsweep.analysis.triage.causes import with_causes
from opsweep.analysis.triage.faults import Fault
from opsweep.analysis.triage.laboratory import Laboratory
from opsweep.errors import InputError
from opsweep.isolation import Template
from opsweep.model import Result, Run, Selection
from opsweep.modules import SweepFolder
from opsweep.repro.check import Checked
from opsweep.store import Filter, Store
from opsweep.values import plain, show

_TRACE_LINES = 30


def write_issue(
    store: Store,
    template: Template,
    folder: SweepFolder,
    failure: Result,
    test: str,
    checked: Sequence[Checked] = (),
    trials: bool = False,
) -> str:
    """The report on one failure and the others of its group. `test` is the source of its unit test."""
    if not failure.failed:
        raise InputError(f"vector {failure.vector_id} is {failure.status}, so there is no bug to report")
    group = _group_of(store, template, folder, failure, trials)
    title = f"{group.title} (rule unconfirmed)" if group.rule and not group.confirmed else group.title
    run = next((each for each in store.runs() if each.id == failure.run_id), None)
    params = [[text(name), text(show(value))] for name, value in plain(failure.params).items()]
    last_lines = "\n".join(failure.trace.splitlines()[-_TRACE_LINES:])
    sections = {
        "What happens": [
            block(failure.message or failure.status),
            last_lines and f"<details><summary>Traceback</summary>\n\n{block(last_lines)}\n\n</details>",
        ],
        "When": _when(group),
        "Cause": [f"**{group.cause}**. {text(group.explanation)}"],
        "Example": [table(["parameter", "value"], [*params, ["data seed", str(failure.data_seed)]])],
        "Environment": [table(["what", "value"], _environment(failure, run))],
        "Unit test": [
            "Save it as `test_bug.py` and run `pytest test_bug.py`.",
            *(text(f"This test {each.ending}.") for each in checked),
            block(test, "python"),
        ],
    }
    parts = [part for name, body in sections.items() for part in (f"## {name}", *filter(None, body))]
    return "\n\n".join([f"# {text(title)}", *parts]) + "\n"


def _group_of(store: Store, template: Template, folder: SweepFolder, failure: Result, trials: bool) -> Group:
    """From the latest results, which span architectures, unless they have moved on from this failure."""
    key = signature(failure)
    ours = Filter(vector_ids=(failure.vector_id,), run_ids=(failure.run_id,))
    superseded = any(store.results(ours, 1)) and not any(store.results(replace(ours, latest=True), 1))
    laboratory, ids = Laboratory(store, template, folder), {failure.vector_id, _origin(failure)}

    def test(fault: Fault) -> list[Fault]:
        is_ours = any(fault.evidence.results[at].vector_id in ids for at in fault.members)
        return laboratory(fault) if trials and is_ours else [fault]

    for run_id in [failure.run_id] if superseded else [None, failure.run_id]:
        found = triage_store(store, Selection(modules=(failure.module,), run_id=run_id), test=test)
        groups = [each for each in found.groups if failure.module in each.modules and each.kind == key.kind]
        groups = [each for each in groups if each.signature == key.text or key.about_values]
        if groups:
            chosen = max(groups, key=lambda each: _likeness(each, failure))
            alone = replace(found, groups=(replace(chosen, example=failure, branches=()),))
            return with_causes(alone, store, template, folder).groups[0]
    raise InputError(f"no run in {store.url} has a failure like that of vector {failure.vector_id} any more")


def _origin(failure: Result) -> str | None:
    """A shrunk vector is in no group, but its `extra` names the vector that it came from."""
    return plain(failure.extra).get("shrunk_from") if failure.extra else None


def _likeness(group: Group, failure: Result) -> tuple[bool, ...]:
    ids = group.vector_ids
    return failure.vector_id in ids, _origin(failure) in ids, group.signature == signature(failure).text


def _when(group: Group) -> list[str]:
    if group.cause == "state":
        lines = ["It depends on the calls before it, and not on its parameters alone."]
    elif group.rule is None or group.precision is None or group.recall is None:
        lines = [f"No rule over the parameters fits its {group.count:,} failures."]
    else:
        lines = [
            f"**Rule:** {text(group.rule)}.",
            f"{group.count:,} failures in {text(', '.join(group.modules))}. "
            f"Of the vectors where the rule holds, {percent(group.precision)} fail, "
            f"and it holds for {percent(group.recall)} of those that fail.",
            text(f"{group.evidence[0].upper()}{group.evidence[1:]}."),
            *(text(f"This fits as well: {each}.") for each in group.rivals),
        ]
    repeats = group.repeatability and text(f"{group.repeatability.capitalize()}: {group.repeats}.")
    return [*lines, "\n".join(f"- {text(each)}" for each in group.symptoms), repeats]


def _environment(failure: Result, run: Run | None) -> list[list[str]]:
    """Without the host and the user, since a report may be public."""
    facts = {"backend": failure.backend, "architecture": failure.arch}
    if run:
        commit = f"{run.commit} with local changes" if run.commit and run.dirty else run.commit
        facts |= {"commit": commit, **run.versions, "run": run.id}
    facts |= {"module": failure.module, "suite": failure.suite, "vector": failure.vector_id}
    return [[text(name), text(value)] for name, value in facts.items() if value]
