from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import click

from opsweep.cli import options
from opsweep.model import Selection

_COLUMNS = {
    "ops": ("op", "family", "operands", "keywords"),
    "suites": ("module", "suite", "backend", "style"),
    "backends": ("backend", "description"),
}


@click.command(
    "list",
    epilog="""\b
Examples:
  opsweep list
  opsweep list ops '*_bw'
  opsweep list ops reduction --format json
  opsweep list suites --module-name eltwise""",
)
@click.argument("what", type=click.Choice(list(_COLUMNS), case_sensitive=False), required=False)
@click.argument("pattern", required=False)
@options.places
@options.select_suites
@options.output_format
def command(
    what: str | None,
    pattern: str | None,
    store: str | None,
    sweeps: str | None,
    selection: Selection,
    output_format: str,
) -> None:
    """Show the ops, suites and backends that there are.

    PATTERN picks ops by family, name or glob, and suites by module.
    """
    from opsweep.cli.output import emit, print_json, print_table
    from opsweep.errors import InputError

    errors: list[str] = []
    finders = {
        "ops": partial(_ops, pattern),
        "suites": partial(_suites, pattern, sweeps, selection, errors),
        "backends": partial(_backends, pattern),
    }
    if what:
        emit(finders[what](), output_format, partial(print_table, columns=_COLUMNS[what]))
    elif output_format == "csv":
        raise InputError("CSV holds one table; say which: ops, suites or backends")
    elif output_format == "json":
        print_json({name: find() for name, find in finders.items()})
    else:
        _print_families(finders["ops"]())
        for name in ("suites", "backends"):
            click.echo()
            print_table(finders[name](), _COLUMNS[name])
    if errors:
        raise InputError("\n".join(errors))


def _print_families(ops: Iterable[dict[str, Any]]) -> None:
    from opsweep.cli.output import print_table

    families: dict[str, list[str]] = {}
    for op in ops:
        families.setdefault(op["family"], []).append(op["op"])
    print_table([{"family": name, "ops": " ".join(ops)} for name, ops in families.items()], ["family", "ops"])


def _matching(
    what: str, records: list[dict[str, Any]], pattern: str | None, *fields: str
) -> list[dict[str, Any]]:
    from opsweep.errors import unknown

    found = [
        each for each in records if any(fnmatchcase(each[name], (pattern or "*").lower()) for name in fields)
    ]
    if not found:
        raise unknown(what, pattern, {each[name] for each in records for name in fields})
    return found


def _ops(pattern: str | None) -> list[dict[str, Any]]:
    from opsweep.ops import CATALOG

    records = [
        {
            "op": op.name,
            "family": op.family,
            "operands": " ".join(op.operands),
            "keywords": dict(op.keywords),
            "takes": op.takes,
            "takes_scalar": op.scalar,
            "range": {
                name: op.default_range(each) for name, each in zip(op.operands, op.variables, strict=True)
            },
            "source": op.source,
        }
        for op in CATALOG.values()
    ]
    return _matching("op", records, pattern, "op", "family")


def _suites(
    pattern: str | None, sweeps: str | None, selection: Selection, errors: list[str]
) -> list[dict[str, Any]]:
    from msgspec.structs import replace

    from opsweep.backends import DEFAULT_BACKEND
    from opsweep.generation import describe_modules
    from opsweep.isolation import Template
    from opsweep.modules import find_folder

    folder = find_folder(sweeps)
    selection = replace(selection, modules=(*selection.modules, *filter(None, [pattern])))
    with Template() as template:
        found = describe_modules(
            folder, selection.pick_modules(folder.names(), f"in {folder.path}"), template
        )
    # A file that only serves other modules is no fault here.
    errors += [each for each in found.errors if not each.endswith("defines no `parameters`")]
    selection.check_suites(suite for module in found.modules.values() for suite in module.suites)
    return [
        {
            "module": module.name,
            "suite": suite,
            "backend": module.backend or folder.checkout.backend or DEFAULT_BACKEND,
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
