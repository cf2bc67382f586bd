"""A cause for each group, from replaying its examples."""

from collections.abc import Iterable
from typing import get_args

from msgspec.structs import replace

from opsweep.analysis.explain import TIMEOUT, Explanation, explain_all
from opsweep.analysis.triage.groups import Group
from opsweep.analysis.triage.overview import Triage
from opsweep.isolation import Template
from opsweep.model import Result
from opsweep.model.outcome import Source
from opsweep.modules import SweepFolder
from opsweep.runner import Request
from opsweep.store import Store

_OF_THE_FORMAT = get_args(Source)


def with_causes(
    found: Triage,
    store: Store,
    template: Template,
    folder: SweepFolder,
    *,
    limit: int = 10,
    timeout: float = TIMEOUT,
    may_reset: bool = True,
) -> Triage:
    """For the largest `limit` groups, within about `timeout` seconds for each device."""
    requests, groups = Request.by_run(store), found.groups[:limit]

    def explain(results: Iterable[Result]) -> dict[Result, Explanation]:
        by_device: dict[str | None, list[Result]] = {}
        for each in dict.fromkeys(results):
            by_device.setdefault(requests[each.run_id].device, []).append(each)
        answers: dict[Result, Explanation] = {}
        for device, some in by_device.items():
            answers |= zip(
                some, explain_all(template, folder, some, device, timeout, store, may_reset), strict=True
            )
        return answers

    answers = explain(each for group in groups for each in (group.example, *dict(group.branches).values()))
    # The format's causes look alike, and hide a kernel's fault, so one example can't speak for a group.
    doubtful = (group for group in groups if answers[group.example].cause in _OF_THE_FORMAT)
    answers |= explain(each for group in doubtful for each in group.samples if each not in answers)
    explained = (_explained(group, answers) for group in groups)
    return replace(found, groups=(*_joined(explained), *found.groups[limit:]))


def _joined(groups: Iterable[Group]) -> list[Group]:
    """Groups that only a rule told apart are one, once their cause `state` has taken the rules away."""
    joined: dict[object, Group] = {}
    for at, group in enumerate(groups):
        is_of_state = group.cause == "state" and group.rule is None
        key = (group.title, group.signature, group.modules) if is_of_state else at
        if first := joined.get(key):
            count, expected = first.count + group.count, first.expected + group.expected
            group = replace(
                first, count=count, expected=expected, vector_ids=first.vector_ids | group.vector_ids
            )
        joined[key] = group
    return sorted(joined.values(), key=lambda each: -each.count)


def _explained(group: Group, answers: dict[Result, Explanation]) -> Group:
    answer = answers[group.example]
    # Two faults with one symptom share a group, each as a branch of its rule.
    others = [
        f" Where {branch}, the cause is {other.cause}."
        for branch, example in group.branches
        if (other := answers[example]).cause != answer.cause
    ]
    tried = {answers[each].cause: each for each in group.samples if each in answers}
    others = others or [
        f" Others have the cause {cause}, such as {each.vector_id}."
        for cause, each in tried.items()
        if cause not in (answer.cause, "unknown") and answer.cause in _OF_THE_FORMAT
    ]
    if answer.cause == "state" and not others:
        # Which vectors failed followed from their order, and so does whatever fits them.
        group = replace(
            group,
            title=f"{group.happening} after earlier calls",
            rule=None,
            params=(),
            precision=None,
            recall=None,
            branches=(),
            confirmed=False,
            evidence="",
            rivals=(),
            symptoms=(),
            repeatability="",
            repeats="",
        )
    return replace(group, cause=answer.cause, explanation=answer.summary + "".join(others))
