"""What makes two failures the same fault: a symptom, or foreign text without what varies in it."""

import re
from functools import lru_cache

from msgspec import Struct

from opsweep.model import FAILURES, Failure, Result, Status
from opsweep.model.failure import Symptom

FAILED: tuple[Status, ...] = (*FAILURES, "XFAIL")
INACCURATE = "inaccurate"
ALL_ZERO = "output is all zero, reference is not"
NON_FINITE = "wrong NaN or infinity"
_SYMPTOMS: dict[Symptom, str] = {
    "wrong_outputs": "the number of outputs is N, expected N",
    "all_zero": ALL_ZERO,
    "wrong_shape": "wrong shape",
    "wrong_dtype": "wrong dtype",
    "overwrote_input": "overwrote an input",
    "out_of_bounds": "wrote outside a tensor",
    "unwritten": "left elements unwritten",
    "stray_read": "read memory that holds no value",
    "aliased_input": "returned the memory of an input",
    "reused_result": "reused the memory of an earlier result",
    "inaccurate": INACCURATE,
    "non_finite": NON_FINITE,
}
"""Baselines hold these words, and those of `symptom`, so they never change."""

_LENGTH = 400
_CHATTER = re.compile(r"\s(?:backtrace:|Traceback \(most recent|Exception raised from|frame #0).*", re.DOTALL)
_PATH = re.compile(r"(?<![\w.)\]])(?:[~.]{0,2}(?:/[\w.+@-]+)+|[\w.+-]+(?:/[\w.+@-]+)+\.[a-z]\w*)(?::\d+)*")
_CODE = re.compile(r"(?i:\b(?:code|status|errno|signal|error)) (?=\d{1,4}\b(?![.,]\d))")
_ADDRESS = re.compile(r"\b(?:0x[0-9a-fA-F]+|(?=[0-9a-f]{8})(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f-]+)\b")
_NUMBER = re.compile(
    r"(?<![\w.#])[-+]?(?:\d+(?:,\d{3}\b)*(?:\.\d+)?(?:e[-+]?\d+)?(?:x\d+)*|inf\b|nan\b)|(?<=[A-Za-z]_)\d+\b"
)
_SIZES = re.compile(r"[\[(](?:N(?:, ?N)*,?)?[\])]")
_UNITS = re.compile(r"\bN ?(?:[KMGT]i?B|[bB]ytes?|B)\b")
_RAISED_AT = re.compile(r'^  File ".*", line \d+, in (.+)(?:\n    (.+))?', re.MULTILINE)
_DIED_AT = re.compile(r'Current thread .*\n  File ".*", line \d+ in (.+)')
_LAST_WORDS = re.compile(r"what\(\): .*|Assertion .* failed")
_PREAMBLE = re.compile(r"^(?:.*\ninfo:\n|[\w.]*(?:Error|Exception): )", re.DOTALL)


class Signature(Struct, frozen=True, gc=False):
    kind: str
    text: str
    place: str = ""
    """The function that raised or crashed."""

    def __str__(self) -> str:
        """As a baseline keeps it: without the place, which any refactoring moves."""
        return f"{self.kind}: {self.text}"

    @property
    def finished(self) -> bool:
        """Whether the op gave a result."""
        return self.kind in ("mismatch", "memory")

    @property
    def about_values(self) -> bool:
        """Which of these a wrong result shows can depend on its data, so they may be one fault."""
        return self.kind == "mismatch" and self.text in (INACCURATE, ALL_ZERO, NON_FINITE)


def signature(result: Result) -> Signature:
    # An exception that has a check is `assert_close` in a module's own `run`.
    if result.kind in ("mismatch", "memory") or (result.failure and result.failure.check):
        return Signature(result.kind or "mismatch", symptom(result.failure, result.message))
    # Of a traceback, only the last frame counts.
    start = 0 if result.kind == "crash" else result.trace.rfind('\n  File "') + 1
    message = result.message
    if result.failure and result.failure.call:  # on which call an error came doesn't make it another
        message = re.sub(r" \(on a \w+ call[^()]*\)$", "", message)
    return _signature(result.kind or "exception", message, result.trace[start:])


@lru_cache(maxsize=1024)
def _signature(kind: str, message: str, trace: str) -> Signature:
    if kind == "timeout":  # where a hang is caught is chance
        return Signature(kind, "timed out")
    if kind == "crash":
        said = _LAST_WORDS.findall(trace)[-1:]
        return Signature(kind, general(": ".join([message, *said])), "".join(_DIED_AT.findall(trace)[-1:]))
    function, line = (_RAISED_AT.findall(trace) or [("", "")])[-1]
    # A bare `assert` says nothing, so its source has to.
    return Signature(kind, general(message if " " in message or not line else f"{message}: {line}"), function)


def symptom(failure: Failure | None, message: str) -> str:
    """What is wrong with a result. Only where the record doesn't say is the message used: a module's own."""
    if failure and failure.returned:
        return f"returned {failure.returned}, not a tensor"
    return _SYMPTOMS.get(failure.symptom if failure else "reported") or general(message)


def judged_by_pcc(result: Result) -> bool:
    """Whether a low PCC is what failed it."""
    if result.pcc is None or result.failure is None or result.failure.check != "pcc":
        return False
    said = result.message.lower()
    if result.failure.size is not None or "pcc check failed" in said:
        return True
    # A module's own message may give the PCC beside the figure that decided.
    has_others = any(each is not None for each in (result.atol, result.rtol, result.ulp))
    return "allclose" not in said and result.pcc < (0.99 if has_others else 1)


def general(message: str) -> str:
    """The message on one line, with a word in place of each address, path, number and list of sizes."""
    text = " ".join(_CHATTER.sub("", message[: 4 * _LENGTH]).split())
    text = _PATH.sub("PATH", text) if "/" in text else text
    # An error code is the one number that tells faults apart, so it is marked to stay.
    text = _NUMBER.sub("N", _ADDRESS.sub("ADDRESS", _CODE.sub(lambda found: f"{found[0]}#", text)))
    return _UNITS.sub("N bytes", _SIZES.sub("[N]", text))[:_LENGTH]


def quote(message: str, length: int = 70) -> str:
    """The part of a message that a person would put in a title."""
    said = _PREAMBLE.sub("", _CHATTER.sub("", message[: 4 * _LENGTH])).strip() or message
    line = " ".join(said.partition("\n")[0].split())
    return line if len(line) <= length else f"{line[: length - 3].rstrip()}..."
