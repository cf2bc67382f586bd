"""The templates, and the way that they write numbers and users' text."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from opsweep.analysis import markdown
from opsweep.analysis.triage import percent
from opsweep.report.states import STATES, pass_rate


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
    environment.filters |= {"text": lambda words: markdown.text(clipped(words, 400)), "block": markdown.block}
    return environment.get_template(template).render(
        STATES=STATES, pass_rate=pass_rate, by_module=_by_module, **values
    )


def clipped(text: str, length: int) -> str:
    """Also free of lone surrogates, which a stored parameter can hold and UTF-8 can't."""
    text = text if len(text) <= length else f"{text[: length - 1]}…"
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _by_module(changes: Iterable[Any]) -> list[tuple[str, int]]:
    return Counter(each.module for each in changes).most_common()
