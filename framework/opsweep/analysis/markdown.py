"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MARKUP = re.compile(r"[\\`*<>|~$&!]|\](?=[(:\[])|(?<![^\W_])_|_(?![^\W_])|^[-+](?=[-\s])|^[#=]|#$")
_NUMBERED = re.compile(r"^(\d+)([.)]\s)")
_LINKED = re.compile(r"[@#](?=\w)|:(?=//|\w+:)|(?<=www)\.")


def text(words: str) -> str:
    """On one line. GitHub would also turn `@name`, `#12` and addresses into mentions and links."""
    line = _MARKUP.sub(r"\\\g<0>", " ".join(_CONTROL.sub(" ", words).split()))
    return _LINKED.sub(r"\g<0><!-- -->", _NUMBERED.sub(r"\1\\\2", line))


def block(source: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", source))])
    return f"{fence}{language}\n{_CONTROL.sub(' ', source).rstrip()}\n{fence}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Of cells that are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
