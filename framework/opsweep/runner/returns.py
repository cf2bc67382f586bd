"""Reading what a module's `run` returns."""

import re
from itertools import zip_longest
from numbers import Real
from typing import Any

from opsweep.errors import InputError
from opsweep.model import Comparison, Outcome

_NUMBER = r"[-+]?(?:(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:e[-+]?\d{1,4})?|inf\b|nan\b)"
_BARE = re.compile(rf"\s*{_NUMBER}(?:\s*[,;]\s*{_NUMBER})*[,;\s]*", re.IGNORECASE)
_LABELLED = re.compile(
    rf"\b(pcc|atol|rtol|ulp)(?: delta)?(?: ?[:=] ?| )(?:tensor\()?({_NUMBER})", re.IGNORECASE
)
_SEARCHED = 10_000
_SILENT_PASS = Outcome("PASS")


def read_return(returned: Any) -> Outcome:
    """The outcome for `(passed, message)`, a `Comparison` or several, or `[one of those, nanoseconds]`."""
    verdict, e2e_ms = returned, None
    # tt-metal ignores whatever follows the time, and some of its modules count on that.
    if (
        isinstance(returned, tuple | list)
        and returned[1:]
        and isinstance(returned[0], tuple | list | Comparison)
    ):
        if returned[1] is None:
            verdict = returned[0]
        elif isinstance(returned[1], Real):
            verdict, e2e_ms = returned[0], float(returned[1]) / 1e6
    if isinstance(verdict, Comparison):
        verdict = [verdict]
    if _is_pair(verdict) and (passed := _truth(verdict[0])) is not None:
        message = "" if verdict[1] is None else str(verdict[1])
        if passed and not message and e2e_ms is None:
            return _SILENT_PASS
        outputs = _figures(passed, message[:_SEARCHED])
    elif (
        isinstance(verdict, tuple | list)
        and verdict
        and all(isinstance(each, Comparison) for each in verdict)
    ):
        passed, outputs = all(verdict), tuple(verdict)
        message = "; ".join(
            f"output {at}: " * (len(outputs) > 1) + each.message
            for at, each in enumerate(outputs)
            if each.message and each.passed == passed
        )
    else:
        raise InputError(
            f"run returned {returned!r:.100}; it must return (passed, message), "
            "[(passed, message), nanoseconds] or the result of opsweep.compare"
        )
    if passed:
        return Outcome("PASS", None, message, "", outputs, e2e_ms)
    return Outcome("FAIL_ASSERT_EXCEPTION", "mismatch", message, "", outputs, e2e_ms)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _truth(value: Any) -> bool | None:
    """None for anything but a real yes or no: a PCC of 0.3 or the text "False" must not count as a pass."""
    if type(value) is not bool and hasattr(value, "tolist"):
        value = value.tolist()
    return bool(value) if isinstance(value, int) and value in (0, 1) else None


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
