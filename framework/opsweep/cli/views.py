"""The forms in which people see summaries, results and vectors."""

from collections.abc import Iterable
from typing import Any

import click

from opsweep.cli.output import Record, cell, print_fields, print_table, print_text, status_text, styled
from opsweep.query.records import FAILURE_COLUMNS

_TALLY_HEADINGS = {
    "passed": "pass",
    "limited": "limited",
    "failed": "fail",
    "xfailed": "xfail",
    "xpassed": "xpass",
    "not_run": "not run",
}


def tally_columns(records: list[Record]) -> dict[str, str]:
    """Counts that are zero all the way down would only take up room."""
    shown = {name for name in _TALLY_HEADINGS if any(each[name] for each in records)} | {"passed", "failed"}
    return {name: heading for name, heading in _TALLY_HEADINGS.items() if name in shown}


def summary(records: Iterable[Record]) -> None:
    rows = list(records)
    if not rows:
        return
    varied = [name for name in ("tag", "backend") if len({each[name] for each in rows}) > 1]
    counts = tally_columns(rows)
    if len(rows) > 1:
        total: dict[str, Any] = {name: sum(each[name] for each in rows) for name in counts}
        rows.append({"module": "total", "suite": "", "tag": "", "backend": "", **total})
    print_table(rows, {name: name for name in ("module", "suite", *varied)} | counts)


def results(records: Iterable[Record]) -> None:
    for each in records:
        kind = f" ({each['kind']})" if each["kind"] else ""
        click.echo(f"{styled(each['vector_id'], bold=True)}  {status_text(each['status'])}{kind}")
        print_text(
            f"{each['module']} / {each['suite']} on {each['backend']}, data seed {cell(each['data_seed'])}",
            "    ",
        )
        print_text(cell(each["params"]), "    ")
        figures = "  ".join(
            f"{name} {cell(each[name])}" for name in ("pcc", "atol", "rtol", "ulp") if each[name] is not None
        )
        print_text(figures, "    ")
        print_text("\n".join(each["message"].splitlines()[:4])[:600], "    ")


def whole(records: Iterable[Record]) -> None:
    for at, record in enumerate(records):
        if at:
            click.echo()
        failure = {field: record[name] for name, field in FAILURE_COLUMNS.items() if record[name] is not None}
        fields = [(name, value) for name, value in record.items() if name not in FAILURE_COLUMNS]
        fields.insert(list(record).index("kind") + 1, ("failure", failure))
        print_fields(dict(fields))


def vectors(records: Iterable[Record]) -> None:
    for each in records:
        click.echo(styled(each["vector_id"], bold=True) + ("  archived" if each["archived"] else ""))
        print_text(f"{each['module']} / {each['suite']}", "    ")
        print_text(cell(each["params"]), "    ")
        if not each["valid"]:
            print_text(f"invalid: {each['invalid_reason']}", "    ")


def history(records: Iterable[Record]) -> None:
    previous = None
    rows, onsets = [], {}
    for each in records:
        if each["first_bad_run"]:
            onsets[each["vector_id"][:8], each["backend"], each["arch"]] = _onset(each)
        vector = "" if each["vector_id"] == previous else each["vector_id"][:8]
        previous = each["vector_id"]
        telling = each["status"].startswith("FAIL") or each["kind"] == "module"
        status = each["kind"] if telling else each["status"]
        short = {"time": each["time"][:16], "run_id": each["run_id"], "commit": each["commit"][:7] or None}
        rows.append({**each, **short, "vector": vector, "status": status})
    if rows:
        print_table(rows, ["vector", "time", "run_id", "commit", "backend", "status", "pcc"])
    vectors_by_onset: dict[str, list[str]] = {}
    for (vector, backend, _), text in onsets.items():
        vectors_by_onset.setdefault(f"on {backend}: {text}", []).append(vector)
    for at, (text, ids) in enumerate(vectors_by_onset.items()):
        which = ", ".join(ids) if len(ids) <= 3 else f"{len(ids)} vectors"
        click.echo("" if at else "\n", nl=False)
        print_text(f"{which} {text}")


def _onset(record: Record) -> str:
    bad, good = (
        f"commit {commit[:7]}{commit[len(commit.removesuffix('-dirty')) :]}"
        if (commit := record[f"{which}_commit"])
        else f"run {record[f'{which}_run']}"
        for which in ("first_bad", "last_good")
    )
    ends, untested = (record["last_good_commit"], record["first_bad_commit"]), record["untested_commits"]
    if all(ends) and ends[0][:7] != ends[1][:7] and untested != 0:
        span = f"{ends[0][:7]}..{ends[1][:7]}"
        among = f"one of the {untested + 1:,} in {span}" if untested else f"in {span}"
        return f"the first bad commit is {among}; {good} is good and {bad} is bad"
    return f"first bad {bad}, " + (f"last good {good}" if record["last_good_run"] else "no pass before it")


def runs(records: Iterable[Record]) -> None:
    rows: list[Record] = [
        {
            **each,
            "started": each["started"][:16] + ("" if each["finished"] else "*"),
            "commit": each["commit"][:7] or None,
        }
        for each in records
    ]
    if rows:
        print_table(
            rows, {name: name for name in ("run_id", "started", "commit", "backend")} | tally_columns(rows)
        )
    if not all(each["finished"] for each in rows):
        click.echo("* still running, or interrupted")
    for each in rows:
        if errors := each["errors"]:
            more = f" (and {len(errors) - 1} more)" if errors[1:] else ""
            print_text(f"{each['run_id']}: {errors[0]}{more}")
