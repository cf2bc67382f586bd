"""What makes two failures the same fault: their wording, without what differs from vector to vector."""

import re
from functools import lru_cache

from msgspec import Struct

from opsweep.model import Result

INACCURATE = "inaccurate"
ALL_ZERO = "output is all zero, reference is not"
NON_FINITE = "wrong NaN or infinity"

_LENGTH = 400
_TAIL = 3000
_NUMBER = r"[-+]?(?:\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?|\binf\b|\bnan\b)"
_CHATTER = re.compile(r"\s(?:backtrace:|Traceback \(most recent|Exception raised from|frame #0).*", re.DOTALL)
_VARYING = re.compile(
    r"(?P<kept>(?i:\b(?:code|status|errno|signal|error)\W{1,3}\d{1,4}\b(?![.,]\d)))"
    r"|(?P<path>(?<![\w.)\]])(?:[~.]{0,2}(?:/[\w.+@-]+)+|[\w.+-]+(?:/[\w.+@-]+)+\.[a-z]\w*)(?::\d+)*)"
    r"|(?P<address>\b0x[0-9a-fA-F]+\b|\b(?=[a-f-]*\d)[0-9a-f]{8,}(?:-[0-9a-f]{4,})*\b(?<![0-9]{8}))"
    rf"|(?P<N>(?<![\w.]){_NUMBER}(?:x\d+)*|(?<=[A-Za-z]_)\d+\b)"
)
_SIZES = re.compile(r"[\[(](?:N(?:, ?N)*,?)?[\])]")
_UNITS = re.compile(r"\bN ?(?:[KMGT]i?B|[bB]ytes?|B)\b")
_FIGURES = re.compile(
    r"\b(?:N|max|low|atol|rtol|ulp|delta|pcc|check|failed|tensor|allclose|output)\b|[\W_]", re.IGNORECASE
)
_VERDICTS = {
    ALL_ZERO: re.compile(ALL_ZERO),
    "wrong shape": re.compile(r"(?:^|: )shape is \[.*expected \["),
    "wrong dtype": re.compile(r"(?:^|: )dtype is \w+, expected "),
    INACCURATE: re.compile(r"(?:past|under) the limit of |unequal \(integers"),
    # Last, as a result that is wrong in its finite values too often overflows in a few.
    NON_FINITE: re.compile(rf"{NON_FINITE} in \d"),
}
_RAISED_AT = re.compile(r'^  File ".*", line \d+, in (.+)(?:\n    (.+))?', re.MULTILINE)
_DIED_AT = re.compile(r'Current thread .*\n  File ".*", line \d+ in (.+)')
_LAST_WORDS = re.compile(r"what\(\): .*|Assertion .* failed")
_PREAMBLE = re.compile(r"^(?:.*\ninfo:\n|[\w.]*(?:Error|Exception): )", re.DOTALL)


class Signature(Struct, frozen=True):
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
    return _signature(result.kind or "exception", result.message, result.trace[-_TAIL:])


@lru_cache(maxsize=4096)
def _signature(kind: str, message: str, trace: str) -> Signature:
    if kind == "mismatch":
        return Signature(kind, symptom(message))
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
    for name, wording in _VERDICTS.items():
        if wording.search(message):
            return name
    text = general(message)
    return text if _FIGURES.sub("", text) else INACCURATE


def general(message: str) -> str:
    """The message on one line, with a word in place of each address, path, number and list of sizes."""
    text = " ".join(_CHATTER.sub("", message[: 4 * _LENGTH]).split())
    text = _VARYING.sub(lambda found: found["kept"] or str(found.lastgroup).upper(), text)
    return _UNITS.sub("N bytes", _SIZES.sub("[N]", text))[:_LENGTH]


def quote(message: str, length: int = 70) -> str:
    """The part of a message that a person would put in a title."""
    said = _PREAMBLE.sub("", _CHATTER.sub("", message[: 4 * _LENGTH])).strip() or message
    line = " ".join(said.partition("\n")[0].split())
    return line if len(line) <= length else f"{line[: length - 3].rstrip()}..."
