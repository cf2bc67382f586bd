"""The templates, and the way that they write numbers and users' text."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from opsweep.analysis.triage import percent
from opsweep.report.states import STATES, pass_rate

_MARKDOWN = re.compile(r"[\\`*\[\]<>&|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_LINKABLE = re.compile(r"@|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=".html" in template,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"whole": "{:,}".format, "clipped": clipped}
    environment.filters["percent"] = lambda share: "-" if share is None else percent(share)
    environment.filters |= {"text": markdown_text, "code": markdown_code}
    return environment.get_template(template).render(
        STATES=STATES, pass_rate=pass_rate, by_module=_by_module, **values
    )


def clipped(text: str, length: int) -> str:
    """Also free of lone surrogates, which a stored parameter can hold and UTF-8 can't."""
    text = text if len(text) <= length else f"{text[: length - 1]}…"
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def markdown_text(text: str) -> str:
    """One line, in which nothing is markup. An empty comment keeps GitHub from linking an address or a name."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", clipped(" ".join(text.split()), 400))
    escaped = re.sub(r"^(\d+)(?=[.)](?: |$))", r"\1\\", escaped)
    return _LINKABLE.sub(r"\g<0><!---->", escaped)


def markdown_code(text: str, length: int = 400) -> str:
    text = clipped(" ".join(text.splitlines()), length)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}"


def _by_module(changes: Iterable[Any]) -> list[tuple[str, int]]:
    return Counter(each.module for each in changes).most_common()
