"""The parts of a generated test, and the file that they make together."""

import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from opsweep.model import Result
from opsweep.repro.portable import definitions
from opsweep.values import plain, show
from opsweep.values.source import call_arguments

WIDTH = 110
_QUOTED_LINES = 6


class Case(Struct):
    """One test. Text from a user or a store gets into it only through `repr` and `comment`."""

    result: Result
    body: list[str] = []
    imports: set[str] = set()
    constants: list[str] = []
    definitions: list[str] = []
    """What is under test, for the top of the file."""
    helpers: list[str] = []
    """For the bottom of the file."""
    fixtures: list[str] = []
    apart: float = 0
    """If set, the body runs in a process of its own, for at most this many seconds."""

    def uses(self, function: Callable[..., Any]) -> str:
        """Carry one of opsweep's functions or classes along, with all that it needs. Returns its name."""
        for each in definitions(function):
            if each.is_import:
                self.imports.add(each.text)
            else:
                self.helpers.append(each.text)
        return function.__name__


def statement(
    start: str, arguments: Iterable[str], keywords: Mapping[str, Any] | None = None, indent: int = 4
) -> str:
    """`start(arguments)`, on one line if it fits in a function's body, else an argument a line."""
    parts = call_arguments(list(arguments), keywords or {})
    if len(line := f"{start}({', '.join(parts)})") <= WIDTH - indent and "\n" not in line:
        return line
    if len(together := f"    {', '.join(parts)}") <= WIDTH - indent and "\n" not in together:
        return f"{start}(\n{together}\n)"
    return "\n".join([f"{start}(", *(textwrap.indent(f"{part},", "    ") for part in parts), ")"])


def comment(text: str) -> list[str]:
    """Comment lines that no text can break out of."""
    printable = "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text[:2000])
    lines = textwrap.wrap(printable, WIDTH - 6, max_lines=_QUOTED_LINES, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def _function(case: Case, name: str, facts: str) -> str:
    result = case.result
    notes = [
        *comment(f"{result.module}, suite {result.suite}, vector {result.vector_id}, on {result.backend}"),
        *comment(facts),
        *comment(f"{result.status}: {result.message}"),
    ]
    body, header = "\n".join(case.body), f"_{name}({', '.join(dict.fromkeys(case.fixtures))}):"
    if not case.apart:
        return f"def test{header}\n" + textwrap.indent("\n".join([*notes, body]), "    ")
    start = f"run_apart(__file__, {f'case_{name}'!r}, seconds={case.apart:g})"
    test = f"def test_{name}():\n" + textwrap.indent("\n".join([*notes, start]), "    ")
    return f"{test}\n\n\ndef case{header}\n{textwrap.indent(body, '    ')}"


def _name(result: Result, params: Mapping[str, Any], taken: set[str]) -> str:
    subject = params["op"] if isinstance(params.get("op"), str) else result.module.rpartition(".")[2]
    name = base = re.sub(r"[^a-zA-Z0-9]+", "_", f"{subject[:40]}_{result.vector_id[:8]}")
    while name in taken:
        name = f"{base}_{len(taken)}" if name == base else f"{name}_"
    taken.add(name)
    return name


def assemble(cases: Sequence[Case]) -> tuple[str, dict[str, Result]]:
    """The file, and the result behind each of its tests."""
    taken: set[str] = set()
    tests, results = [], {}
    for case in cases:
        params = plain(case.result.params)
        facts = " ".join(f"{name}={show(value).replace(', ', ',')}" for name, value in params.items())
        written_out = any(line.startswith(("params", "replay")) for line in case.body)
        name = _name(case.result, params, taken)
        tests.append(_function(case, name, "" if written_out else facts))
        results[f"test_{name}"] = case.result

    def gathered(field: str) -> list[str]:
        return list(dict.fromkeys(text.strip() for case in cases for text in getattr(case, field) if text))

    def standard(line: str) -> bool:
        return line.split()[1].partition(".")[0] in sys.stdlib_module_names

    by_module: dict[str, list[str]] = {}
    for line in sorted(gathered("imports")):
        start, _, name = line.rpartition(" import ")
        by_module.setdefault(start, []).append(name)
    imports = by_module.pop("", [])
    imports += [f"{start} import {', '.join(names)}" for start, names in by_module.items()]
    top = [
        '"""Written by `opsweep repro`. Each test fails until its bug is fixed."""',
        "\n".join(filter(standard, imports)),
        "\n".join(line for line in imports if not standard(line)),
        *gathered("constants"),
    ]
    helpers = gathered("helpers")
    parts = ["\n\n".join(filter(None, top)), *gathered("definitions"), *tests, *helpers]
    return "\n\n\n".join(parts) + "\n", results
