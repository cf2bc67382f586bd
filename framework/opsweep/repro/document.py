"""The parts of a generated test, and the file that they make together."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import Any

from msgspec import Struct

from opsweep.model import Result
from opsweep.ops.call import call_arguments
from opsweep.values import plain, show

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
    warning: str = ""

    def uses(self, function: Callable[..., Any]) -> str:
        """Carry a function along, with those of its module that it calls. Returns its name."""
        source, imports, called = _portable(function)
        if source not in self.helpers:
            for each in called:
                self.uses(each)
            self.helpers.append(source)
            self.imports |= imports
        return function.__name__


@cache
def _portable(function: Callable[..., Any]) -> tuple[str, set[str], list[Callable[..., Any]]]:
    """A function's text without annotations, the imports that it needs, and the functions that it calls."""
    lines = inspect.getsource(function).splitlines()
    tree = ast.parse("\n".join(lines))
    defined = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for node in sorted(defined, key=lambda node: -node.lineno):
        node.returns = None
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        header = f"{' ' * node.col_offset}def {node.name}({ast.unparse(node.args)}):"
        lines[node.lineno - 1 : node.body[0].lineno - 1] = [header]
    home = vars(sys.modules[function.__module__])
    local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & home.keys() - local)
    imports = {f"import {name}" for name in names if isinstance(home[name], ModuleType)}
    called = [home[name] for name in names if inspect.isfunction(home[name]) and home[name] is not function]
    return "\n".join(lines), imports, called


def statement(start: str, arguments: Iterable[str], keywords: Mapping[str, Any] | None = None) -> str:
    """`start(arguments)`, on one line if it fits in a function's body, else an argument a line."""
    parts = call_arguments(list(arguments), keywords or {})
    if len(line := f"{start}({', '.join(parts)})") <= WIDTH - 4 and "\n" not in line:
        return line
    if len(together := f"    {', '.join(parts)}") <= WIDTH - 4 and "\n" not in together:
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
        *comment(case.warning),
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


def assemble(cases: Sequence[Case]) -> str:
    taken: set[str] = set()
    tests = []
    for case in cases:
        params = plain(case.result.params)
        facts = " ".join(f"{name}={show(value).replace(', ', ',')}" for name, value in params.items())
        written_out = any(line.startswith(("params", "replay")) for line in case.body)
        tests.append(_function(case, _name(case.result, params, taken), "" if written_out else facts))

    def gathered(field: str) -> list[str]:
        return list(dict.fromkeys(text.strip() for case in cases for text in getattr(case, field) if text))

    def standard(line: str) -> bool:
        return line.split()[1].partition(".")[0] in sys.stdlib_module_names

    imports = sorted(gathered("imports"), key=lambda line: (line.startswith("from"), line))
    top = [
        '"""Written by `opsweep repro`. Each test fails until its bug is fixed."""',
        "\n".join(filter(standard, imports)),
        "\n".join(line for line in imports if not standard(line)),
        *gathered("constants"),
    ]
    helpers = gathered("helpers")
    return "\n\n\n".join(["\n\n".join(filter(None, top)), *gathered("definitions"), *tests, *helpers]) + "\n"
