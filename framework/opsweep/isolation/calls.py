"""Calling a function in a child of its own."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import wait
from typing import Any, TypeVar

from opsweep.errors import OpsweepError
from opsweep.isolation.child import Child, Link
from opsweep.isolation.template import Template

T = TypeVar("T")


class ChildFailed(OpsweepError):
    """The function crashed, hung, or raised something other than an `OpsweepError`."""


def call(template: Template, function: Callable[..., T], *arguments: Any, timeout: float) -> T:
    """`function(*arguments)`, which must be importable by name."""
    (answer,) = call_each(template, function, [arguments], workers=1, timeout=timeout)
    if isinstance(answer, OpsweepError):
        raise answer
    return answer


def call_each(
    template: Template,
    function: Callable[..., T],
    calls: Iterable[tuple[Any, ...]],
    workers: int,
    timeout: float,
) -> Iterator[T | OpsweepError]:
    """The answer or the error of each call, in order, with up to `workers` of them under way."""
    template.preload([__name__, function.__module__])
    running: deque[Child] = deque()
    try:
        for arguments in calls:
            running.append(template.fork(f"{__name__}:serve"))
            running[-1].send((function, arguments))
            if len(running) >= workers:
                yield _collect(running, timeout)
        while running:
            yield _collect(running, timeout)
    finally:
        for child in running:
            child.close()


def _collect(running: deque[Child], timeout: float) -> Any:
    child = running[0]
    deadline = None
    while True:
        wait([child.connection, child.exit_pipe], 0.1)
        # The template may still be importing for it, which isn't the call's time.
        deadline = deadline or (time.monotonic() + timeout if child.shared[0] else None)
        ended = [each.ended() for each in running][0]  # noqa: RUF015
        answers = child.answers()
        if not answers and ended:
            answers = [ChildFailed(last_words(child))]
        elif not answers and deadline and time.monotonic() > deadline:
            answers = [ChildFailed(f"took more than {timeout:g} s")]
        if answers:
            running.popleft().close()
            return answers[0]


def last_words(child: Child) -> str:
    """How a child died, with the first line of its last output."""
    line = child.last_output().strip().partition("\n")[0][:200]
    return child.cause_of_death() + (f": {line}" if line else "")


def failure_of(error: Exception) -> OpsweepError:
    """An error that can be sent to the owner."""
    if isinstance(error, OpsweepError):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return ChildFailed(f"raised {type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})")


def serve(link: Link) -> None:
    function, arguments = link.connection.recv()
    link.shared[0] = 1
    try:
        answer = function(*arguments)
    except Exception as error:
        answer = failure_of(error)
    link.connection.send(answer)
