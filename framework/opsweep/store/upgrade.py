"""What earlier versions stored, as today's records.

They kept a failure, and a run's errors, only as messages. This is the one place that reads that wording,
which is frozen.
"""

import re
from functools import lru_cache
from typing import Any

import msgspec

from opsweep.model import Failure, Kind, Result, Run
from opsweep.model.failure import Check, Symptom
from opsweep.model.outcome import STOPPED
from opsweep.model.records import NO_RUN
from opsweep.values import dumps, plain

_DIGITS = bytes(range(ord("0"), ord("9") + 1))
_WORDINGS: list[tuple[str, Symptom, Check | None]] = [
    (r"^the number of outputs is , expected $", "wrong_outputs", "outputs"),
    (r"(?:^|: )shape is \[.*expected \[", "wrong_shape", "shape"),
    (r"(?:^|: )dtype is \w+, expected ", "wrong_dtype", "dtype"),
    (r"is under the limit of ", "inaccurate", "pcc"),
    (r"past the limit of (?:atol|rtol|ulp)", "inaccurate", "thresholds"),
    (r"past the limit of \S* ULP over the floor", "inaccurate", "worst"),
    (r"over the floor, past the limit of ", "inaccurate", "overall"),
    (r"unequal \(integers", "inaccurate", "equality"),
    (r"(?:past|under) the limit of ", "inaccurate", None),
    (r"wrong NaN or infinity in ", "non_finite", "non_finite"),
]
"""Without digits. The first that a message holds decides."""
_ALL_ZERO = "output is all zero, reference is not"
_NO_TENSOR = re.compile(r"returned (\w+), not a tensor")
_HAS_PCC = re.compile(r"pcc|^(?:\W|e|nan)+$", re.IGNORECASE)
_FIGURES = re.compile(
    r"\b(?:e|inf|nan|max|low|atol|rtol|ulp|delta|pcc|check|failed|tensor|allclose|output)\b|[\W_]",
    re.IGNORECASE,
)
_OF_A_MODULE = re.compile(r"(?:module (?P<module>.+?)(?:, suite '(?P<suite>.*?)')?: )?(?P<message>.*)", re.S)


def read_run(fields: dict[str, Any]) -> Run:
    errors = [_problem_in(each) if isinstance(each, str) else each for each in fields.get("errors", ())]
    return msgspec.convert(fields | {"errors": errors}, Run)


def _problem_in(line: str) -> dict[str, str]:
    found = _OF_A_MODULE.fullmatch(line)
    assert found
    return {name: text for name, text in found.groupdict().items() if text is not None}


def failure_in(kind: Kind | None, message: str) -> Failure | None:
    """The symptom and the check. The counts stay unknown, as a message may have several, or be cut."""
    if kind != "mismatch":
        return (asserted_in(message) if kind == "exception" else None) or STOPPED.get(kind)
    if stray := _NO_TENSOR.fullmatch(message):
        return Failure("wrong_outputs", "outputs", "judging", returned=stray[1])
    return _mismatch(message.encode(errors="replace").translate(None, _DIGITS).decode())


def asserted_in(message: str) -> Failure | None:
    """The record behind an exception of `opsweep.assert_close`. A baseline has N for each of its numbers."""
    if not message.startswith("AssertionError: "):
        return None
    failure = _mismatch(re.sub(r"\d|\bN\b", "", message.removeprefix("AssertionError: ")))
    return failure if failure.check and re.search("the limit of|, expected|wrong NaN", message) else None


@lru_cache(maxsize=4096)
def _mismatch(words: str) -> Failure:
    symptom: Symptom
    check: Check | None
    for wording, symptom, check in _WORDINGS:  # noqa: B007
        if re.search(wording, words):
            break
    else:
        symptom = "reported" if _FIGURES.sub("", words) else "inaccurate"
        check = "pcc" if symptom == "inaccurate" and _HAS_PCC.search(words) else None
    return Failure("all_zero" if _ALL_ZERO in words else symptom, check, "judging")


def shrunk_result(suite: dict[str, Any], params: str) -> Result:
    """0.1 kept a shrunk vector as an archived version of its suite, whose `shrunk` said how it failed."""
    fields = plain(suite["shrunk"])
    extra = plain(fields["extra"]) | {"shrunk_in": fields["run_id"]}
    return Result(
        **fields | {"run_id": NO_RUN, "extra": dumps(extra)},
        repeat=0,
        module=suite["module"],
        suite=suite["name"],
        tag=suite["tag"],
        params=params,
        time=suite["created"],
        failure=failure_in(fields["kind"], fields["message"]),
    )
