"""tt-metal's flags on the command line. Each decorator gives its command one argument, `flags`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from opsweep.cli.options import Decorator, Headed, combined
from opsweep.tenstorrent.ttmetal.flags import RESULT_DESTS, VECTOR_SOURCES, GeneratorFlags, RunnerFlags


def _flag(*names: str, **settings: Any) -> Decorator:
    return click.option(*names, cls=Headed, heading="tt-metal's options", **settings)


def _choice(*names: str) -> dict[str, Any]:
    return {"type": click.Choice(names, case_sensitive=False), "metavar": "NAME"}


def _gathered(record: type[GeneratorFlags | RunnerFlags]) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def with_flags(**given: Any) -> Any:
            flags = record(*map(given.pop, record._fields))
            return function(flags=flags, **given)

        return with_flags

    return decorate


generator = combined(
    _flag("--clean", is_flag=True, help="First archive the named modules' vectors under the tag."),
    _flag("--dump-file", is_flag=True, help="Also write vectors_export/MODULE.json."),
    _flag("--explicit", is_flag=True, expose_value=False, help="Has no effect: no tag is reserved."),
    _gathered(GeneratorFlags),
)
runner = combined(
    _flag("-i", "--input-test-config", "yaml", multiple=True, metavar="PATH", help="YAML sweeps to run."),
    _flag(
        "-o",
        "--output-folder-path",
        "csv_folder",
        metavar="DIR",
        help="For their CSV.  [default: pytorch_test_folder]",
    ),
    _flag("-e", "--env", default="", metavar="'A=1 B=2'", help="For YAML tests that set no env."),
    _flag("--read-file", metavar="FILE", help="Run a vectors_export file, and write results_export."),
    _flag(
        "--vector-source",
        **_choice(*VECTOR_SOURCES),
        help="elastic, file or vectors_export.  [default: the modules]",
    ),
    _flag("--file-path", metavar="FILE", help="The vectors_export file to run."),
    _flag(
        "--result-dest",
        **_choice(*RESULT_DESTS),
        help="elastic, postgres, results_export or superset. The store gets the results too.",
    ),
    _flag("--summary", is_flag=True, help="Count the results by status at the end."),
    _gathered(RunnerFlags),
)
