"""From failures to their groups, causes, smallest forms and tests."""

from __future__ import annotations

import logging
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from opsweep.api.arguments import Place, ResultFilter, check_above, selected_results
from opsweep.credentials import hide_secrets
from opsweep.errors import InfrastructureError, InputError
from opsweep.isolation import Template

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from opsweep.analysis.explain import Explanation
    from opsweep.analysis.shrink import Shrunk
    from opsweep.analysis.triage import Triage
    from opsweep.model import Result, Selection
    from opsweep.repro.check import Checked
    from opsweep.store import Store

log = logging.getLogger("opsweep")
_SEARCH_SECONDS = 120
"""For finding the earlier calls that the tests of one repro need."""
_IDENTITY = ("run_id", "vector_id", "module", "suite", "params", "backend", "data_seed", "status", "message")


class Explained(NamedTuple):
    result: Result
    explanation: Explanation

    def record(self) -> dict[str, Any]:
        from opsweep.query import result_record

        whole = result_record(self.result)
        return {name: whole[name] for name in _IDENTITY} | self.explanation.record()


class Reproduced(NamedTuple):
    text: str
    results: list[Result]
    checked: list[Checked]
    """What came of running each test."""

    @property
    def exit_status(self) -> int:
        return int(any(each.agrees is False for each in self.checked))


def triage(
    store: Place = None,
    *,
    limit: int = 0,
    causes: bool = True,
    trial_time: float = 30,
    sweeps: Place = None,
    **selected: Unpack[ResultFilter],
) -> Triage:
    """Group the failures, each group with its rule.

    `causes` runs the modules: new vectors for up to `trial_time` seconds to test the rules, and an example
    of each group to find its cause.
    """
    check_above(-1, limit=limit)
    if not trial_time >= 0:
        raise InputError(f"the time for trials must be 0 or more seconds, not {trial_time}")
    with ExitStack() as stack:
        if causes:
            template = stack.enter_context(Template())
            template.preload(["torch"])  # while the rules are sought

        from opsweep.analysis.triage import triage_store

        opened, selection = stack.enter_context(selected_results(store, selected))
        if not causes:
            return triage_store(opened, selection, limit=limit or None)

        from opsweep.analysis.triage.causes import with_causes
        from opsweep.analysis.triage.laboratory import Laboratory
        from opsweep.modules import find_folder

        folder = find_folder(sweeps)
        test = Laboratory(opened, template, folder, trial_time) if trial_time else None
        found = triage_store(opened, selection, limit=limit or None, test=test)
        return with_causes(found, opened, template, folder, limit=len(found.groups))


def explain(
    *,
    device: str | None = None,
    timeout: float = 120,
    sweeps: Place = None,
    store: Place = None,
    **selected: Unpack[ResultFilter],
) -> Explained:
    """Replay the first selected failure, and say where its error comes from."""
    check_above(0, timeout=timeout)
    with Template() as template:
        from opsweep.analysis.explain import explain
        from opsweep.backends import BackendOptions, get_backend
        from opsweep.modules import find_folder
        from opsweep.runner import Request

        with selected_results(store, selected) as (opened, selection):
            failure = _failure_or_mistake(opened, selection)
            with suppress(InfrastructureError):  # A misspelt device is an error, and a missing one isn't.
                if device:
                    get_backend(failure.backend, BackendOptions(device)).devices()
            device = device or Request.by_run(opened)[failure.run_id].device
            return Explained(
                failure, explain(template, find_folder(sweeps), failure, device, timeout, opened)
            )


def shrink(
    *,
    budget: int = 1000,
    max_time: float = 300,
    timeout: float | None = None,
    device: str | None = None,
    sweeps: Place = None,
    store: Place = None,
    **selected: Unpack[ResultFilter],
) -> Shrunk:
    """Find and store the smallest vector that fails as the first selected failure does."""
    check_above(0, budget=budget, max_time=max_time, timeout=timeout)
    with Template() as template, selected_results(store, selected) as (opened, selection):
        from opsweep.analysis.shrink import shrink
        from opsweep.modules import find_folder

        failure, folder = first_failure(opened, selection, "shrink"), find_folder(sweeps)
        return shrink(
            opened, template, folder, failure, device=device, timeout=timeout, tries=budget, seconds=max_time
        )


def reproduce(
    output: Place = None,
    *,
    limit: int = 100,
    issue: bool = False,
    check: bool = True,
    timeout: float = 120,
    sweeps: Place = None,
    store: Place = None,
    **selected: Unpack[ResultFilter],
) -> Reproduced:
    """A pytest file for the selected failures, or with `issue` a bug report. `output` saves it.

    `check` runs the tests first, for about `timeout` seconds at most.
    """
    check_above(-1, limit=limit)
    check_above(0, timeout=timeout)
    with Template() as template, selected_results(store, selected) as (opened, selection):
        from opsweep.analysis.failures import find_failures
        from opsweep.analysis.sequences import sequences_for
        from opsweep.modules import find_folder
        from opsweep.repro import write_repro
        from opsweep.repro.check import check_repro
        from opsweep.runner import Request

        failures = find_failures(
            opened, selection, "reproduce", 1 if issue else limit and limit + 1, passes=True
        )
        if limit and len(failures) > limit:
            log.warning(f"There are more failures than --limit {limit}; --limit 0 takes them all.")
            del failures[limit:]
        folder, beside = find_folder(sweeps), Path(output).parent if output and not issue else None
        before, doubts = sequences_for(opened, template, folder, failures, _SEARCH_SECONDS)
        for doubt in doubts:
            log.warning(hide_secrets(doubt))
        requests = Request.by_run(opened)
        repro = write_repro(
            failures, folder, requests=requests, before=before, beside=beside, template=template
        )
        text, checked = repro.source, check_repro(repro, template, folder, requests, timeout) if check else []
        for each in checked:
            if each.agrees is False:
                log.warning(f"{each.test} {each.ending}.")
        if issue:
            from opsweep.analysis.issue import write_issue

            text = write_issue(opened, template, folder, failures[0], text, checked, trials=check)
    if output:
        _save(Path(output), text)
    return Reproduced(text, failures, checked)


def first_failure(store: Store, selection: Selection, verb: str) -> Result:
    from opsweep.analysis.failures import find_failures

    failure, *others = find_failures(store, selection, verb, 2)
    if others:
        log.warning(f"Several failures match. This is {failure.vector_id}; --vector-id picks another.")
    return failure


def _failure_or_mistake(store: Store, selection: Selection) -> Result:
    """Where nothing failed, a vector that its own module kept from running."""
    from msgspec.structs import replace

    from opsweep import query

    try:
        return first_failure(store, selection, "explain")
    except InputError:
        if "module" in (selection.kinds or ["module"]):
            for result in query.results(store, replace(selection, kinds=("module",)), 1):
                return result
        raise


def _save(path: Path, text: str) -> None:
    """A file that is there may be someone's work, or the only test of another bug."""
    try:
        if path.is_file() and path.read_bytes() not in (b"", text.encode()):
            raise InputError(f"{path} exists and holds something else; delete it, or choose another file")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from None
