"""A cause for each group, from replaying its examples."""

from collections.abc import Iterable

from msgspec.structs import replace

from opsweep.analysis.explain import TIMEOUT, Explanation, explain_all
from opsweep.analysis.triage.groups import Group
from opsweep.analysis.triage.overview import Triage
from opsweep.isolation import Template
from opsweep.model import Result
from opsweep.modules import SweepFolder
from opsweep.runner import Request
from opsweep.store import Store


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
    requests = Request.by_run(store)
    by_device: dict[str | None, dict[Result, None]] = {}
    for group in found.groups[:limit]:
        for each in (group.example, *(example for _, example in group.branches)):
            by_device.setdefault(requests[each.run_id].device, {})[each] = None
    answers: dict[Result, Explanation] = {}
    for device, examples in by_device.items():
        answers.update(
            zip(
                examples,
                explain_all(template, folder, list(examples), device, timeout, store, may_reset),
                strict=True,
            )
        )
    explained = (_explained(group, answers) for group in found.groups[:limit])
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
