"""Reading what a module's `run` returns."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any

from msgspec.structs import replace

from opsweep.errors import InputError
from opsweep.model import Comparison, Failure, Outcome
from opsweep.model.outcome import outcome_of

_NUMBER = r"[-+]?(?:(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:e[-+]?\d{1,4})?|inf\b|nan\b)"
_BARE = re.compile(rf"\s*{_NUMBER}(?:\s*[,;]\s*{_NUMBER})*[,;\s]*", re.IGNORECASE)
_LABELLED = re.compile(
    rf"\b(pcc|atol|rtol|ulp)(?: delta)?(?: ?[:=] ?| )(?:tensor\()?({_NUMBER})", re.IGNORECASE
)
_ONLY_FIGURES = re.compile(
    r"\b(?:e|inf|nan|max|low|atol|rtol|ulp|delta|pcc|check|failed|tensor|allclose|output)\b|[\W_]",
    re.IGNORECASE,
)
_SEARCHED = 10_000
_SILENT_PASS = Outcome("PASS")


def verdicts_in(returned: Any) -> tuple[list[Any], float | None]:
    """What `run` returned as `[(passed, message)]` or a list of comparisons, and the nanoseconds beside it.

    Anything else raises `TypeError`: a PCC of 0.3 or the text "False" must not count as a pass.
    """
    nanoseconds = None
    # tt-metal ignores whatever follows the time, and some of its modules count on that.
    if isinstance(returned, tuple | list) and returned[1:] and isinstance(returned[1], Real | None):
        timed = isinstance(returned[0], tuple | list) or hasattr(returned[0], "passed")
        returned, nanoseconds = returned[:2] if timed else (returned, None)
    parts = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(parts) == 2:
        truth = parts[0].tolist() if hasattr(parts[0], "tolist") else parts[0]
        if isinstance(truth, int) and truth in (0, 1):
            return [(bool(truth), "" if parts[1] is None else str(parts[1]))], nanoseconds
    if parts and all(isinstance(getattr(each, "passed", None), bool) for each in parts):
        return parts, nanoseconds
    raise TypeError(
        f"run returned {returned!r:.100}; it must return (passed, message), "
        "[(passed, message), nanoseconds] or the result of opsweep.compare"
    )


def read_return(returned: Any, compared: Sequence[Comparison] = ()) -> Outcome:
    """The outcome for what `run` returned. `compared` are its calls of `compare` that failed."""
    try:
        verdicts, nanoseconds = verdicts_in(returned)
    except TypeError as error:
        raise InputError(str(error)) from None
    e2e_ms = None if nanoseconds is None else float(nanoseconds) / 1e6
    if all(isinstance(each, Comparison) for each in verdicts):
        return outcome_of(verdicts, e2e_ms)
    if not isinstance(verdicts[0], tuple):
        raise InputError(f"run returned {returned!r:.100}; it must return the result of opsweep.compare")
    passed, message = verdicts[0]
    if passed and not message and e2e_ms is None:
        return _SILENT_PASS
    outputs = _figures(passed, message[:_SEARCHED])
    if passed:
        return Outcome("PASS", None, message, "", outputs, e2e_ms)
    if quoted := [each for each in compared if each.message in message]:
        return replace(outcome_of(quoted, e2e_ms), message=message)
    failure = Failure("reported", phase="judging")
    if not _ONLY_FIGURES.sub("", re.sub(r"\d", "", message[:_SEARCHED])):
        by_pcc = any(each.pcc is not None for each in outputs)
        failure = Failure("inaccurate", "pcc" if by_pcc else None, "judging")
    return Outcome("FAIL_ASSERT_EXCEPTION", "mismatch", message, "", outputs, e2e_ms, None, failure)


def _figures(passed: bool, message: str) -> tuple[Comparison, ...]:
    found: dict[str, list[float]] = {"pcc": [], "atol": [], "rtol": [], "ulp": []}
    if _BARE.fullmatch(message):
        numbers = [float(text) for text in re.findall(_NUMBER, message, re.IGNORECASE)]
        found["pcc"] = [] if any(abs(number) > 1.0001 for number in numbers) else numbers
    else:
        for name, text in _LABELLED.findall(message):
            found[name.lower()].append(float(text))
    outputs = zip_longest(*found.values())
    return tuple(Comparison(passed, "", pcc, atol, rtol, ulp) for pcc, atol, rtol, ulp in outputs)
