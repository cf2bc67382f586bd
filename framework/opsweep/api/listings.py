"""The ops, suites and backends that there are."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from opsweep.api.arguments import Names, Place, SuiteFilter, select
from opsweep.api.sweeps import BrokenModules
from opsweep.errors import unknown
from opsweep.model import Selection

if TYPE_CHECKING:
    from typing_extensions import Unpack


def available(
    what: str | None = None,
    pattern: str | None = None,
    *,
    module: Names = (),
    sweeps: Place = None,
    **selected: Unpack[SuiteFilter],
) -> dict[str, list[dict[str, Any]]]:
    """Records under `ops`, `suites` and `backends`, or under `what` alone."""
    selection = select(selected, SuiteFilter, module=module)
    errors: list[str] = []
    finders = {
        "ops": lambda: _ops(pattern),
        "suites": lambda: _suites(pattern, sweeps, selection, errors),
        "backends": lambda: _backends(pattern),
    }
    if what and what not in finders:
        raise unknown("listing", what, finders)
    found = {name: find() for name, find in finders.items() if name == what or not what}
    if errors:
        raise BrokenModules(errors, found)
    return found


def _matching(
    what: str, records: list[dict[str, Any]], pattern: str | None, *fields: str
) -> list[dict[str, Any]]:
    found = [
        each for each in records if any(fnmatchcase(each[name], (pattern or "*").lower()) for name in fields)
    ]
    if not found:
        raise unknown(what, pattern, {each[name] for each in records for name in fields})
    return found


def _ops(pattern: str | None) -> list[dict[str, Any]]:
    from opsweep.ops import CATALOG
    from opsweep.ops.source import expression

    records = [
        {
            "op": op.name,
            "family": op.family,
            "operands": " ".join(op.prefixes),
            "keywords": dict(op.keywords),
            "takes": op.takes,
            "takes_scalar": op.scalar,
            "range": {each.prefix: each.range for each in op.operands},
            "source": expression(op),
        }
        for op in CATALOG.values()
    ]
    return _matching("op", records, pattern, "op", "family")


def _suites(
    pattern: str | None, sweeps: Place, selection: Selection, errors: list[str]
) -> list[dict[str, Any]]:
    from opsweep.generation import describe_modules
    from opsweep.isolation import Template
    from opsweep.modules import find_folder
    from opsweep.runner.schedule import choose_backend

    folder = find_folder(sweeps)
    selection = replace(selection, modules=(*selection.modules, *filter(None, [pattern])))
    with Template() as template:
        found = describe_modules(
            folder, selection.pick_modules(folder.names(), f"in {folder.path}"), template, only_sweeps=False
        )
    errors += map(str, found.errors)
    selection.check_suites(suite for module in found.modules.values() for suite in module.suites)
    return [
        {
            "module": module.name,
            "suite": suite,
            "backend": choose_backend(None, module, folder),
            "style": "declarative" if module.declarative else "run",
        }
        for module in found.modules.values()
        for suite in module.suites
        if suite in (selection.suites or [suite])
    ]


def _backends(pattern: str | None) -> list[dict[str, Any]]:
    from opsweep.backends import backend_names, get_backend

    records = []
    for name in backend_names():
        try:
            backend = get_backend(name)
            records.append({"backend": name, "description": backend.description, "axes": list(backend.axes)})
        except ImportError as error:
            records.append({"backend": name, "description": f"unavailable: {error}", "axes": []})
    return _matching("backend", records, pattern, "backend")
