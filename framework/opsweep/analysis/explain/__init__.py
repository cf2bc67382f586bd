"""Where a failure's error comes from: the formats, padding, arithmetic, the kernel, its state, or the module.

The replay runs in a worker, since a kernel may crash, so this module imports neither torch nor numba.
"""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from opsweep.analysis.explain import conclusions
from opsweep.analysis.explain.records import Block, Cause, Earlier, Element, Explanation, Region, Stage
from opsweep.analysis.sequences import Finding, has_a_past, is_alike, searching
from opsweep.backends import BackendOptions, get_backend
from opsweep.credentials import hide_secrets
from opsweep.errors import InputError, OpsweepError
from opsweep.isolation import ChildFailed, Template, call
from opsweep.model import Result, Task
from opsweep.modules import SweepFolder
from opsweep.runner import Request
from opsweep.store import Store

__all__ = ["Block", "Cause", "Earlier", "Element", "Explanation", "Region", "Stage", "explain", "explain_all"]

TIMEOUT = 120.0


def explain(
    template: Template,
    folder: SweepFolder,
    result: Result,
    device: str | None = None,
    timeout: float = TIMEOUT,
    store: Store | None = None,
) -> Explanation:
    """Replay one failure and split its error. `device` is the `--device` to replay it on."""
    return explain_all(template, folder, [result], device, timeout, store)[0]


def explain_all(
    template: Template,
    folder: SweepFolder,
    results: Sequence[Result],
    device: str | None = None,
    timeout: float = TIMEOUT,
    store: Store | None = None,
    may_reset: bool = True,
) -> list[Explanation]:
    """An explanation for each result, if only of why its cause is unknown. `timeout` is for them all.

    `store` holds the vectors that ran before them. Without it, only a vector's own calls are tried.
    A replay in a worker of its own may hang a device and reset it, so without `may_reset` it takes none.
    """
    answers: dict[int, Explanation] = {}
    batches: dict[tuple[str, ...], list[int]] = {}
    for at, result in enumerate(results):
        if not (result.failed or result.kind == "module"):
            raise InputError(
                f"vector {result.vector_id} is {result.status}, so there is no failure to explain"
            )
        try:
            if answer := _from_the_record(result):
                answers[at] = answer
                continue
            folder.file(result.module)
            # For a module with its own `run`, a stand-in takes over the worker and cuts off its device.
            alone = (
                result.module if get_backend(result.backend).stand_in not in (None, result.backend) else ""
            )
            batches.setdefault((result.backend, result.arch, alone), []).append(at)
        except OpsweepError as error:
            answers[at] = conclusions.not_replayed(result, error)
    if batches:
        template.preload(["opsweep.analysis.explain.worker:warm_up"])
    deadline = time.monotonic() + timeout
    for places in batches.values():
        while places:
            found = _in_worker(template, folder, [results[at] for at in places], device, deadline)
            answers.update(zip(places, found, strict=False))
            places = places[len(found) :]
    for at, result in enumerate(results):
        if _needs_a_search(result, answer := answers[at]):
            asked = replace(Request.by_run(store)[result.run_id] if store else Request(), device=device)
            try:
                if not may_reset and get_backend(result.backend, BackendOptions(device)).resource != "CPU":
                    raise InputError("that would take a device; `opsweep explain` does it")
                with searching(template, folder, result, asked, deadline) as search:
                    answers[at] = _after_search(result, answer, search.find(store))
            except OpsweepError as error:
                answers[at] = _unsearched(answer, error)
        elif answer.reproduced is None and answer.stages:
            answers[at] = replace(answer, notes=(*answer.notes, "The kernel was not replayed."))
    return [_without_secrets(answers[at]) for at in range(len(results))]


def _from_the_record(result: Result) -> Explanation | None:
    if result.kind == "module":
        return replace(conclusions.module_at_fault(result.message), reproduced=None)
    return conclusions.out_of_memory(result)


def _needs_a_search(result: Result, answer: Explanation) -> bool:
    """The worker replays neither a crash nor a hang, nor a module for which another backend stands in."""
    if answer.reproduced is False:
        return has_a_past(result)
    if answer.reproduced:
        return False
    # Any other failure that the worker could not replay would fare no better in another.
    untried = bool(answer.stages) or conclusions.ends_its_worker(result) or conclusions.out_of_memory(result)
    return answer.cause == "kernel" or bool(answer.cause == "unknown" and untried and has_a_past(result))


def _unsearched(answer: Explanation, error: OpsweepError) -> Explanation:
    if answer.cause != "kernel":
        return replace(
            answer, notes=(f"Whether an earlier call causes it is untested: {error}.", *answer.notes)
        )
    known = "passes" if answer.perfect_kernel_passes else "gives a result"
    summary = f"A perfect kernel {known}, but this one could not be replayed: {error}."
    return replace(answer, cause="unknown", summary=summary)


def _after_search(result: Result, answer: Explanation, finding: Finding) -> Explanation:
    notes = (finding.doubt,) if finding.doubt else ()
    if is_alike(result, finding.alone):
        if answer.reproduced is False:
            return replace(answer, summary="Run alone, it fails as on record only now and then.")
        return replace(answer, reproduced=True)
    if finding.earlier is None:
        found = conclusions.disagreeing(result, finding.alone)
        return replace(found, perfect_kernel_passes=answer.perfect_kernel_passes, notes=notes)
    tasks = finding.earlier or (Task(result.vector, result.data_seed or 0),)
    sequence = tuple(map(Earlier.of, tasks))
    if not finding.earlier:
        after = "the vector's own earlier calls"
    else:
        after = f"vector {sequence[0].vector_id}" if len(tasks) == 1 else f"{len(tasks):,} other vectors"
    alone = conclusions.how_it_ends(finding.alone).removesuffix(" now")
    summary = f"An earlier call causes it: alone it {alone}, and after {after} it fails as on record."
    return Explanation("state", summary, answer.perfect_kernel_passes, notes=notes, sequence=sequence)


def _without_secrets(answer: Explanation) -> Explanation:
    return replace(answer, summary=hide_secrets(answer.summary), notes=tuple(map(hide_secrets, answer.notes)))


def _in_worker(
    template: Template, folder: SweepFolder, results: list[Result], device: str | None, deadline: float
) -> list[Explanation]:
    """The answers for the first of the results, and for as many more as may share its worker."""
    if (left := deadline - time.monotonic()) <= 0:
        return [conclusions.not_replayed(each, "there was no time left") for each in results]
    try:
        return call(template, _serve, folder, results, device, timeout=left)
    except ChildFailed as error:
        failure = conclusions.not_replayed(results[0], f"its worker {error}")
    except OpsweepError as error:
        return [conclusions.not_replayed(each, error) for each in results]
    # One of them took the worker down, and must not cost the others their answers.
    return [failure] if len(results) == 1 else _in_worker(template, folder, results[:1], device, deadline)


def _serve(folder: SweepFolder, results: list[Result], device: str | None) -> list[Explanation]:
    from opsweep.analysis.explain.worker import explain_here

    return explain_here(folder, results, device)
