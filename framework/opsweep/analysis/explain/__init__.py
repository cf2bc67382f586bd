"""Where a failure's error comes from: the inputs' format, the output's, tile padding, or the kernel.

The replay runs in a worker, since a kernel may crash, so this module imports neither torch nor numba.
"""

import time
from collections.abc import Sequence

from opsweep.analysis.explain.records import Block, Cause, Element, Explanation, Stage
from opsweep.backends import get_backend
from opsweep.errors import InputError, OpsweepError
from opsweep.isolation import ChildFailed, Template, call
from opsweep.model import Result
from opsweep.modules import SweepFolder

__all__ = ["Block", "Cause", "Element", "Explanation", "Stage", "explain", "explain_all"]

TIMEOUT = 120.0
Answer = Explanation | OpsweepError


def explain(
    template: Template,
    folder: SweepFolder,
    result: Result,
    device: str | None = None,
    timeout: float = TIMEOUT,
) -> Explanation:
    """Replay one failure and split its error. `device` is the `--device` to replay it on."""
    (answer,) = explain_all(template, folder, [result], device, timeout)
    if isinstance(answer, OpsweepError):
        raise answer
    return answer


def explain_all(
    template: Template,
    folder: SweepFolder,
    results: Sequence[Result],
    device: str | None = None,
    timeout: float = TIMEOUT,
) -> list[Answer]:
    """For each result, its explanation or why there is none. `timeout` is for all of them together."""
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
        found = _in_worker(template, folder, [results[at] for at in places], device, deadline)
        answers.update(zip(places, found, strict=True))
    return [answers[at] for at in range(len(results))]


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
    if (left := deadline - time.monotonic()) <= 0:
        return [InputError("there was no time left to replay the vector") for _ in results]
    try:
        return call(template, _serve, folder, results, device, timeout=left)
    except ChildFailed as error:
        failure = ChildFailed(f"the replay of vector {results[0].vector_id} {error}")
    except OpsweepError as error:
        return [error for _ in results]
    if len(results) == 1:
        return [failure]
    # One of them took the worker down, and must not cost the others their answers.
    return [_in_worker(template, folder, [each], device, deadline)[0] for each in results]


def _serve(folder: SweepFolder, results: list[Result], device: str | None) -> list[Answer]:
    from opsweep.analysis.explain.worker import explain_here

    return explain_here(folder, results, device)
