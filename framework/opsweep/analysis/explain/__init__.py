"""Where a failure's error comes from: the inputs' format, the output's, padding, the kernel, or its state.

The replay runs in a worker, since a kernel may crash, so this module imports neither torch nor numba.
"""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from opsweep.analysis.explain.records import (
    Block,
    Cause,
    Earlier,
    Element,
    Explanation,
    Stage,
    disagreeing,
    how_it_ends,
)
from opsweep.analysis.sequences import Finding, has_a_past, searching
from opsweep.backends import BackendOptions, get_backend
from opsweep.credentials import hide_secrets
from opsweep.errors import InputError, OpsweepError
from opsweep.isolation import ChildFailed, Template, call
from opsweep.model import Result, Task
from opsweep.modules import SweepFolder
from opsweep.runner import Request
from opsweep.store import Store

__all__ = ["Block", "Cause", "Earlier", "Element", "Explanation", "Stage", "explain", "explain_all"]

TIMEOUT = 120.0
Answer = Explanation | OpsweepError


def explain(
    template: Template,
    folder: SweepFolder,
    result: Result,
    device: str | None = None,
    timeout: float = TIMEOUT,
    store: Store | None = None,
) -> Explanation:
    """Replay one failure and split its error. `device` is the `--device` to replay it on."""
    (answer,) = explain_all(template, folder, [result], device, timeout, store)
    if isinstance(answer, OpsweepError):
        raise answer
    return answer


def explain_all(
    template: Template,
    folder: SweepFolder,
    results: Sequence[Result],
    device: str | None = None,
    timeout: float = TIMEOUT,
    store: Store | None = None,
    may_reset: bool = True,
) -> list[Answer]:
    """For each result, its explanation or why there is none. `timeout` is for all of them together.

    `store` holds the vectors that ran before them. Without it, only a vector's own calls are tried.
    A search for earlier calls may hang a device and reset it, so without `may_reset` it takes none.
    """
    answers: dict[int, Answer] = {}
    batches: dict[tuple[str, ...], list[int]] = {}
    for at, result in enumerate(results):
        try:
            _check(folder, result)
            # For a module with its own `run`, a stand-in takes over the worker and cuts off its device.
            alone = (
                result.module if get_backend(result.backend).stand_in not in (None, result.backend) else ""
            )
            batches.setdefault((result.backend, result.arch, alone), []).append(at)
        except OpsweepError as error:
            answers[at] = error
    if batches:
        template.preload(["opsweep.analysis.explain.worker:warm_up"])
    deadline = time.monotonic() + timeout
    for places in batches.values():
        while places:
            found = _in_worker(template, folder, [results[at] for at in places], device, deadline)
            answers.update(zip(places, found, strict=False))
            places = places[len(found) :]
    for at, result in enumerate(results):
        if isinstance(answer := answers[at], Explanation) and _needs_a_search(result, answer):
            asked = replace(Request.by_run(store)[result.run_id] if store else Request(), device=device)
            try:
                if not may_reset and get_backend(result.backend, BackendOptions(device)).resource != "CPU":
                    raise InputError("that would take a device; `opsweep explain` does it")
                with searching(template, folder, result, asked, deadline) as search:
                    answers[at] = _after_search(result, answer, search.find(store))
            except OpsweepError as error:
                answers[at] = _unsearched(result, answer, error)
    return [answers[at] for at in range(len(results))]


def _needs_a_search(result: Result, answer: Explanation) -> bool:
    """The worker replays neither a crash nor a hang, nor a module for which another backend stands in."""
    stood_in = get_backend(result.backend).stand_in and not answer.worst
    unreplayed = answer.cause == "kernel" and (result.kind in ("crash", "timeout") or stood_in)
    return has_a_past(result) and bool(answer.cause == "unknown" or unreplayed)


def _unsearched(result: Result, answer: Explanation, error: OpsweepError) -> Explanation:
    note = f"Whether an earlier call causes it is untested: {hide_secrets(str(error))}."
    if result.kind in ("crash", "timeout"):
        return Explanation("unknown", note, answer.perfect_kernel_passes, notes=answer.notes)
    return replace(answer, notes=(note, *answer.notes))


def _after_search(result: Result, answer: Explanation, finding: Finding) -> Explanation:
    now, notes = hide_secrets(how_it_ends(finding.alone)), (finding.doubt,) if finding.doubt else ()
    if finding.earlier is None:
        return replace(disagreeing(now), notes=notes) if finding.doubt else answer
    tasks = finding.earlier or (Task(result.vector, result.data_seed or 0),)
    sequence = tuple(map(Earlier.of, tasks))
    if not finding.earlier:
        after = "the vector's own earlier calls"
    else:
        after = f"vector {sequence[0].vector_id}" if len(tasks) == 1 else f"{len(tasks):,} other vectors"
    alone = now.removesuffix(" now")
    summary = f"An earlier call causes it: alone it {alone}, and after {after} it fails as on record."
    return Explanation("state", summary, answer.perfect_kernel_passes, notes=notes, sequence=sequence)


def _check(folder: SweepFolder, result: Result) -> None:
    if not result.failed:
        raise InputError(f"vector {result.vector_id} is {result.status}, so there is no failure to explain")
    # In an xfail suite the status is XFAIL, whatever the exception was.
    if (
        result.kind == "exception"
        and get_backend(result.backend).classify(result.message) == "FAIL_L1_OUT_OF_MEM"
    ):
        raise InputError(f"vector {result.vector_id} ran out of memory, so there are no values to explain")
    if result.data_seed is None:
        raise InputError(f"vector {result.vector_id} has no data seed on record; run it again first")
    folder.file(result.module)


def _in_worker(
    template: Template, folder: SweepFolder, results: list[Result], device: str | None, deadline: float
) -> list[Answer]:
    """The answers for the first of the results, and for as many more as may share its worker."""
    if (left := deadline - time.monotonic()) <= 0:
        return [InputError("there was no time left to replay the vector") for _ in results]
    try:
        return call(template, _serve, folder, results, device, timeout=left)
    except ChildFailed as error:
        failure = ChildFailed(f"the replay of vector {results[0].vector_id} {error}")
    except OpsweepError as error:
        return [error for _ in results]
    # One of them took the worker down, and must not cost the others their answers.
    return [failure] if len(results) == 1 else _in_worker(template, folder, results[:1], device, deadline)


def _serve(folder: SweepFolder, results: list[Result], device: str | None) -> list[Answer]:
    from opsweep.analysis.explain.worker import explain_here

    return explain_here(folder, results, device)
