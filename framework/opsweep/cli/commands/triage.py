from collections.abc import Iterable
from textwrap import wrap
from typing import Any

import click

import opsweep
from opsweep.cli import options

_PAGE = 10


@click.command(
    "triage",
    epilog="""\b
Examples:
  opsweep triage
  opsweep triage --module-name eltwise.binary_backward --run-id last
  opsweep triage --kind crash,timeout --no-cause --format json""",
)
@options.places
@options.select_results
@options.limit(f"0 for no limit.  [default: {_PAGE} in a table]")
@options.turns_off("--no-cause", "causes", "Run nothing: no trials of the rules, and no causes.")
@click.option(
    "--trial-time",
    type=float,
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="For testing the rules on new vectors; 0 for no trials.",
)
@options.output_format
def command(limit: int | None, output_format: str, **given: Any) -> None:
    """Group failures, and find each group's rule and cause.

    A group is one fault, XFAIL included. Its rule is the shortest that tells its failures from the passes,
    tested on new vectors that are not stored. Its cause comes from replaying an example as `explain` does.
    """
    if limit is None:
        limit = _PAGE if output_format == "table" else 0
    found = opsweep.triage(limit=limit, **given)

    from opsweep.cli.output import command_line, emit, say

    emit([group.record() for group in found.groups], output_format, _show)
    if not found.groups:
        say("Nothing to triage: no selected result is a failure.")
        return
    total = found.failures + found.passes
    groups = f"{len(found.groups):,} {'group' if len(found.groups) == 1 else 'groups'}"
    say(f"\n{found.failures - found.left_out:,} of {total:,} results fail, in {groups}.")
    if found.left_out:
        say(f"{found.left_out:,} more fail, in smaller groups; --limit or a narrower selection shows them.")
    say(f"next: {command_line('shrink', '--vector-id', found.groups[0].example.vector_id)}")


def _show(records: Iterable[Any]) -> None:
    from opsweep.analysis.triage import percent
    from opsweep.cli.output import cell, print_text, width

    for number, group in enumerate(records, 1):
        example, count = group["example"], group["count"]
        expected, modules = "", ", ".join(group["modules"][:3])
        if group["expected"]:
            expected = f" ({'all' if group['expected'] == count else group['expected']} XFAIL)"
        if len(group["modules"]) > 3:
            modules += f" and {len(group['modules']) - 3} more"
        fields = {
            "failures": f"{count:,}{expected} in {modules}",
            "rule": group["rule"]
            or (
                None
                if group["cause"] == "state"
                else "none fits; `opsweep run --repeat 5` tells if data or chance decides"
            ),
            "fit": group["rule"]
            and f"precision {percent(group['precision'])}, recall {percent(group['recall'])}",
            "evidence": group["evidence"],
            "rivals": "\n".join(group["rivals"]),
            "symptoms": "\n".join(group["symptoms"]),
            "repeats": group["repeatability"] and f"{group['repeatability']}: {group['repeats']}",
            "cause": group["explanation"] and f"{group['cause'] or 'unknown'}: {group['explanation']}",
            "example": f"{example['vector_id']}, data seed {cell(example['data_seed'])}",
            "": cell(example["params"]),
            "message": "\n".join(example["message"].splitlines()[:4])[:400],
        }
        if number > 1:
            click.echo()
        print_text(f"{number}. {group['title']}")
        for name, text in fields.items():
            lines = (text or "").splitlines()
            wrapped = (
                part for line in lines for part in wrap(cell(line), width() - 13, break_on_hyphens=False)
            )
            for at, part in enumerate(wrapped):
                click.echo(f"   {'' if at else name:<10}{part}")
