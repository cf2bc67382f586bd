"""Printing data: as a table for people, or as JSON or CSV for programs."""

import csv
import json
import os
import re
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import click

from opsweep.api.reports import suggested_command
from opsweep.cli.streams import stdout_is_read
from opsweep.credentials import hide_in_urls
from opsweep.query.records import axis_column, jsonable
from opsweep.query.spreadsheet import csv_cell
from opsweep.values import show

Record = Mapping[str, Any]
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLOURS = {"FAIL": "red", "PASS": "green", "XPAS": "yellow", "XFAI": "yellow", "NOT_": "bright_black"}


def emit(
    records: Iterable[Record], output_format: str, table: Sequence[str] | Callable[[Iterable[Record]], None]
) -> None:
    """Print a list of records. `table` is the columns for people, or a function that prints for them."""
    if not callable(table):
        table = partial(print_table, columns=table)
    if isinstance(records, Iterator):  # it may be reading a whole store
        records = takewhile(lambda _: stdout_is_read(), records)
    {"json": print_json, "csv": print_csv, "table": table}[output_format](records)


def print_json(records: Iterable[Record] | Record) -> None:
    """A list is streamed, a record a line."""
    if isinstance(records, Mapping):
        print(json.dumps(jsonable(dict(records)), indent=2))
        return
    opening = "["
    for record in records:
        sys.stdout.write(f"{opening}\n{json.dumps(jsonable(record))}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def print_csv(records: Iterable[Record]) -> None:
    """`params` becomes a column an axis. The header needs them all, so rows wait on disk, not in memory."""
    columns: dict[str, None] = {}
    with tempfile.TemporaryFile("w+") as waiting:
        for record in records:
            row = {
                name: value
                for name, value in record.items()
                if name != "params" or not isinstance(value, dict)
            }
            if "params" not in row:
                row |= {
                    axis_column(name, record): show(value) for name, value in record.get("params", {}).items()
                }
            columns |= dict.fromkeys(row)
            waiting.write(json.dumps({name: csv_cell(value) for name, value in row.items()}) + "\n")
        waiting.seek(0)
        writer = csv.DictWriter(sys.stdout, columns)
        if columns:
            writer.writerow({name: csv_cell(name) for name in columns})
        writer.writerows(map(json.loads, waiting))


def cell(value: Any) -> str:
    """A value for a terminal. Text from a kernel can't move the cursor or change colours."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, Mapping):
        return " ".join(f"{name}={cell(show(item)).replace(', ', ',')}" for name, item in value.items())
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", show(value))


def width() -> int:
    """A pipe has no edge, so nothing is cut or wrapped there."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 10**6


def styled(text: str, **style: Any) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def status_text(status: str) -> str:
    return styled(status, fg=_COLOURS.get(status[:4]))


def print_table(records: Iterable[Record], columns: Sequence[str] | Mapping[str, str]) -> None:
    """`columns` are field names, or map them to headings. Text wraps to fit the terminal."""
    headings = columns if isinstance(columns, Mapping) else {name: name for name in columns}
    records = list(records)
    rows = [list(headings.values())] + [[cell(record.get(name)) for name in headings] for record in records]
    numeric = [
        all(isinstance(record.get(name), int | float | None) for record in records) for name in headings
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if sum(widths) + 2 * len(widths) - 2 > width():
        _print_wrapped(rows, numeric)
        return
    for at, row in enumerate(rows):
        cells = [
            (text.rjust if right else text.ljust)(size)
            for text, right, size in zip(row, numeric, widths, strict=True)
        ]
        line = "  ".join(cells).rstrip()
        click.echo(line if at else styled(line, bold=True))


def _print_wrapped(rows: list[list[str]], numeric: list[bool]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for heading, right in zip(rows[0], numeric, strict=True):
        table.add_column(heading, justify="right" if right else "left", overflow="fold", no_wrap=right)
    for row in rows[1:]:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)


def print_text(text: str, indent: str = "") -> None:
    """Lines of the user's text, wrapped to the terminal."""
    for line in text.rstrip().splitlines():
        for part in textwrap.wrap(cell(line), width() - len(indent), break_on_hyphens=False) or [""]:
            click.echo(indent + part)


def print_fields(record: Record) -> None:
    """One record, a field a line."""
    for name, value in record.items():
        if value not in (None, "", {}):
            text = value if isinstance(value, str) else cell(value)
            if "\n" in text or len(text) + 14 > width():
                click.echo(name)
                print_text(text, "    ")
            else:
                click.echo(f"{name:<13} {cell(text)}")


def say(text: str) -> None:
    """Progress and advice go to stderr, so that stdout holds only data."""
    click.echo("\n".join(map(cell, hide_in_urls(text).split("\n"))), err=True)


def command_line(*words: str) -> str:
    given = click.get_current_context().params
    return suggested_command(given.get("store"), given.get("sweeps"), *words)
