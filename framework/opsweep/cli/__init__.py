"""The `opsweep` command.

Each module in `commands/` is one command, named `command`. It parses, calls its function in `opsweep.api`
and prints. Slow imports wait until after that call, so that the template process starts first.
"""

import atexit
import gc
import signal
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

import click

import opsweep
from opsweep.cli.streams import guard_streams
from opsweep.credentials import hide_secrets, remember_secrets
from opsweep.errors import OpsweepError, unknown


def _show_notices() -> None:
    """What the library logs, such as which failure it picked, goes to stderr."""
    import logging

    class Said(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            from opsweep.cli.output import say

            say(record.getMessage())

    log = logging.getLogger("opsweep")
    log.handlers, log.propagate = [Said()], False
    log.setLevel(logging.INFO)


class _Commands(click.Group):
    def main(self, *args: Any, **settings: Any) -> Any:
        guard_streams()
        return super().main(*args, **settings)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for word in args:  # a URL in the wrong place is quoted in an error
            remember_secrets(word)
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [each.name.rstrip("_") for each in iter_modules([str(Path(__file__).with_name("commands"))])]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (names := self.list_commands(ctx)):
            if ctx.resilient_parsing:
                return None
            raise click.UsageError(str(unknown("command", cmd_name, names)), ctx)
        # A module can't be named after a keyword.
        module = import_module(f"opsweep.cli.commands.{'import_' if cmd_name == 'import' else cmd_name}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where errors become messages and exit statuses."""
        # Imports and batches of results make many objects and no garbage, and exit need not sweep them.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        _show_notices()
        try:
            return super().invoke(ctx)
        except OpsweepError as error:
            for line in str(error).splitlines():
                click.echo(f"error: {line}", err=True)
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(130)
        except click.ClickException as error:
            vars(error)["message"] = hide_secrets(error.message)
            raise
        except OSError as error:
            problem = f"{error.filename or 'the system says'}: {error.strerror or error}"
            click.echo(f"error: {hide_secrets(problem)}", err=True)
            ctx.exit(2 if error.filename else 3)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="""\b
Examples:
  opsweep run --module-name quickstart
  opsweep query failures
  opsweep triage
  opsweep repro -o test_bug.py

Exit status: 0 fine, 1 unexpected failures, 2 bad usage or input, 3 infrastructure.""",
)
@click.option("--store", metavar="URL", help="As in each command.")
@click.option("--elastic", metavar="URL", help="As in each command.")
@click.option("--sweeps", metavar="DIR", help="As in each command.")
@click.version_option(opsweep.__version__)
def main(**_: str | None) -> None:
    """Sweep tensor ops over dtypes, layouts, shapes and ranges, and turn failures into causes and tests."""
