from typing import Any

import click

import opsweep
from opsweep.cli import options


@click.command(
    "new",
    epilog="""\b
Examples:
  opsweep new exp
  opsweep new eltwise.div_bw --backend tensix
  opsweep new my_gelu --op gelu --kernel mylib.ops:fast_gelu
  opsweep new fused --kernel fused.py:forward --reference fused.py:slow
  opsweep new mine --kernel""",
)
@click.argument("name")
@click.option("--op", metavar="NAME", help="The catalog's op to sweep.  [default: the last part of NAME]")
@click.option(
    "--kernel",
    is_flag=False,
    flag_value="",
    metavar="[MODULE:FUNCTION]",
    help="Test this function in place of the backend's op. With no value, write one to edit.",
)
@click.option(
    "--reference", metavar="MODULE:FUNCTION", help="What the kernel should give, if the catalog lacks the op."
)
@click.option("--backend", metavar="NAME", help="The op library to write the dtypes and layouts for.")
@options.places
def command(name: str, store: str | None, **given: Any) -> None:
    """Write a sweep module for an op or for your own kernel.

    NAME is the module's dotted name under the sweeps folder, which is made if it is missing.
    """
    from opsweep.cli.output import command_line, say

    click.echo(file := opsweep.new_sweep(name, **given))
    for line in file.read_text("utf-8").splitlines():
        if line.startswith("# Check: "):
            say(f"note: {line.removeprefix('# Check: ')}")
    say(f"next: {command_line('run', '--module-name', name)}")
