from collections.abc import Iterable
from typing import Any

import click

import opsweep
from opsweep.cli import options
from opsweep.errors import InputError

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
def command(what: str | None, store: str | None, output_format: str, **given: Any) -> None:
    """Show the ops, suites and backends that there are.

    PATTERN picks ops by family, name or glob, and suites by module.
    """
    if output_format == "csv" and not what:
        raise InputError("CSV holds one table; say which: ops, suites or backends")
    try:
        found = opsweep.available(what, **given)
    except opsweep.BrokenModules as error:
        _show(error.done, what, output_format)
        raise
    _show(found, what, output_format)


def _show(found: dict[str, Any], what: str | None, output_format: str) -> None:
    from opsweep.cli.output import emit, print_json, print_table

    if what:
        emit(found[what], output_format, _COLUMNS[what])
    elif output_format == "json":
        print_json(found)
    else:
        _print_families(found["ops"])
        for name in ("suites", "backends"):
            click.echo()
            print_table(found[name], _COLUMNS[name])


def _print_families(ops: Iterable[dict[str, Any]]) -> None:
    from opsweep.cli.output import print_table

    families: dict[str, list[str]] = {}
    for op in ops:
        families.setdefault(op["family"], []).append(op["op"])
    print_table([{"family": name, "ops": " ".join(ops)} for name, ops in families.items()], ["family", "ops"])
