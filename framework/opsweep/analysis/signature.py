"""What makes two failures the same fault: their wording, without what differs from vector to vector."""

import re
from functools import lru_cache

from msgspec import Struct

from opsweep.model import FAILURES, Result, Status

FAILED: tuple[Status, ...] = (*FAILURES, "XFAIL")
INACCURATE = "inaccurate"
ALL_ZERO = "output is all zero, reference is not"
NON_FINITE = "wrong NaN or infinity"

_LENGTH = 400
_CHATTER = re.compile(r"\s(?:backtrace:|Traceback \(most recent|Exception raised from|frame #0).*", re.DOTALL)
_PATH = re.compile(r"(?<![\w.)\]])(?:[~.]{0,2}(?:/[\w.+@-]+)+|[\w.+-]+(?:/[\w.+@-]+)+\.[a-z]\w*)(?::\d+)*")
_CODE = re.compile(r"(?i:\b(?:code|status|errno|signal|error)) (?=\d{1,4}\b(?![.,]\d))")
_ADDRESS = re.compile(r"\b(?:0x[0-9a-fA-F]+|(?=[0-9a-f]{8})(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f-]+)\b")
_NUMBER = re.compile(
    r"(?<![\w.#])[-+]?(?:\d+(?:,\d{3}\b)*(?:\.\d+)?(?:e[-+]?\d+)?(?:x\d+)*|inf\b|nan\b)|(?<=[A-Za-z]_)\d+\b"
)
_DIGITS = str.maketrans("", "", "0123456789")
_SIZES = re.compile(r"[\[(](?:N(?:, ?N)*,?)?[\])]")
_UNITS = re.compile(r"\bN ?(?:[KMGT]i?B|[bB]ytes?|B)\b")
_FIGURES = re.compile(
    r"\b(?:e|inf|nan|max|low|atol|rtol|ulp|delta|pcc|check|failed|tensor|allclose|output)\b|[\W_]",
    re.IGNORECASE,
)
_VERDICTS = {
    ALL_ZERO: re.compile(ALL_ZERO),
    "wrong shape": re.compile(r"(?:^|: )shape is \[.*expected \["),
    "wrong dtype": re.compile(r"(?:^|: )dtype is \w+, expected "),
    INACCURATE: re.compile(r"(?:past|under) the limit of |unequal \(integers"),
    # Last, as a result that is wrong in its finite values too often overflows in a few.
    NON_FINITE: re.compile(f"{NON_FINITE} in "),
}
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
    def about_values(self) -> bool:
        """Which of these a wrong result shows can depend on its data, so they may be one fault."""
        return self.kind == "mismatch" and self.text in (INACCURATE, ALL_ZERO, NON_FINITE)


def signature(result: Result) -> Signature:
    if result.kind == "mismatch":
        return Signature(result.kind, symptom(result.message))
    # Of a traceback, only the last frame counts.
    start = 0 if result.kind == "crash" else result.trace.rfind('\n  File "') + 1
    return _signature(result.kind or "exception", result.message, result.trace[start:])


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


def symptom(message: str) -> str:
    """What a wrong result's message says is wrong with it."""
    return _known_symptom(message.translate(_DIGITS)) or general(message)


@lru_cache(maxsize=4096)
def _known_symptom(words: str) -> str | None:
    known = next((name for name, wording in _VERDICTS.items() if wording.search(words)), None)
    return known or (None if _FIGURES.sub("", words) else INACCURATE)


def judged_by_pcc(result: Result) -> bool:
    """Whether a low PCC is what failed it. tt-metal's modules return the figure alone."""
    return result.pcc is not None and (
        "is under the limit" in result.message or "limit" not in result.message
    )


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
