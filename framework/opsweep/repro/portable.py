"""opsweep's own functions as text, so that a repro runs the very code that the run did, without opsweep."""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple


class Definition(NamedTuple):
    text: str
    is_import: bool = False


@cache
def _bindings(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    """A module's lines, and the statement at its top level that binds each name."""
    source = inspect.getsource(import_module(module))
    bound: dict[str, ast.stmt] = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names = [node.name]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [each.asname or each.name.partition(".")[0] for each in node.names]
        else:
            names = [
                each.id
                for each in ast.walk(node)
                if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
            ]
        bound |= dict.fromkeys(names, node)
    return source.splitlines(), bound


def definitions(thing: Any) -> list[Definition]:
    """What defines a function or class, after all that it needs, which must import only torch and NumPy."""
    return list(_definitions(thing.__module__, thing.__name__))


@cache
def _definitions(module: str, name: str) -> tuple[Definition, ...]:
    return tuple(dict.fromkeys(_walk(module, name, set())))


def _walk(module: str, name: str, seen: set[tuple[str, str]]) -> Iterator[Definition]:
    lines, bound = _bindings(module)
    if name not in bound or (module, name) in seen:
        return
    seen.add((module, name))
    node = bound[name]
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("opsweep"):
        value = vars(sys.modules[module])[name]
        is_defined = inspect.isfunction(inspect.unwrap(value)) or inspect.isclass(value)
        yield from _walk(value.__module__ if is_defined else str(node.module), name, seen)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        alias = next(each for each in node.names if name in (each.asname, each.name.partition(".")[0]))
        start = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
        yield Definition(f"{start}import {ast.unparse(alias)}", is_import=True)
    else:
        local = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
        for used in dict.fromkeys(each.id for each in ast.walk(node) if isinstance(each, ast.Name)):
            yield from () if used in local else _walk(module, used, seen)
        first = min([node.lineno, *(each.lineno for each in getattr(node, "decorator_list", ()))])
        yield Definition("\n".join(lines[first - 1 : node.end_lineno]))
