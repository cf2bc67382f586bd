"""tt-metal's flags on the command line. Each decorator gives its command one argument, `flags`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from opsweep.cli.options import Decorator, Headed, combined
from opsweep.errors import InputError
from opsweep.tenstorrent.ttmetal.flags import RESULT_DESTS, VECTOR_SOURCES, GeneratorFlags, RunnerFlags

_SPLIT = "tt-metal's generator writes a file for each mesh, which `opsweep run --read-file FILE` runs"
_LEAD_MODELS = "set TTNN_LEAD_MODELS_ONLY=1 for `generate` and `run`, and give --module-name model_traced"


def _flag(*names: str, **settings: Any) -> Decorator:
    return click.option(*names, cls=Headed, heading="tt-metal's options", **settings)


def _choice(*names: str) -> dict[str, Any]:
    return {"type": click.Choice(names, case_sensitive=False), "metavar": "NAME"}


def _idle(name: str, why: str) -> Decorator:
    return _flag(name, is_flag=True, expose_value=False, help=f"Has no effect: {why}.")


def _refused(name: str, instead: str) -> Decorator:
    """It takes a value or none, so that the error is the same however it is given."""

    def refuse(_ctx: click.Context, _option: click.Parameter, value: str | None) -> None:
        if value is not None:
            raise InputError(f"opsweep has no {name}; {instead}")

    return _flag(name, is_flag=False, flag_value="", hidden=True, expose_value=False, callback=refuse)


def _gathered(record: type[GeneratorFlags | RunnerFlags]) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def with_flags(**given: Any) -> Any:
            _respell(given, click.get_current_context().meta)
            flags = record(*map(given.pop, record._fields))
            return function(flags=flags, **given)

        return with_flags

    return decorate


def _note(ctx: click.Context, option: click.Parameter, value: object) -> None:
    ctx.meta[option.opts[0]] = value


def _respell(given: dict[str, Any], noted: dict[str, Any]) -> None:
    """Some flags are other names for options of opsweep's."""
    if noted.get("--main-proc-verbose"):
        given["in_process"] = True
    if noted.get("--model-traced") == "lead":
        raise InputError(f"opsweep has no --model-traced lead; {_LEAD_MODELS}")
    if noted.get("--model-traced"):
        given["module"] = given["module"] or ("model_traced",)


generator = combined(
    _flag("--clean", is_flag=True, help="First archive the named modules' vectors under the tag."),
    _flag("--dump-file", is_flag=True, help="Also write vectors_export/MODULE.json."),
    _idle("--explicit", "no tag is reserved"),
    _flag(
        "--model-traced",
        type=click.Choice(["all", "lead"]),
        metavar="[all]",
        is_flag=False,
        flag_value="all",
        expose_value=False,
        callback=_note,
        help="The same as --module-name model_traced.",
    ),
    _refused("--randomize", "vectors keep their suite's order, and --sample N --seed S picks some at random"),
    _refused("--master-trace", "set TTNN_MASTER_JSON_PATH to that file, for `generate` and `run`"),
    _refused(
        "--use-db", "set TTNN_MASTER_JSON_PATH to a master file from tt-metal's load_ttnn_ops_data_v2.py"
    ),
    _refused("--mesh-shape", _SPLIT),
    _refused("--group-by", f"--dump-file writes one file per module, and {_SPLIT}"),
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
    _flag(
        "--main-proc-verbose",
        is_flag=True,
        expose_value=False,
        callback=_note,
        help="The same as --in-process.",
    ),
    _idle("--keep-invalid", "invalid vectors are always NOT_RUN"),
    _idle("--fail-on-test-failure", "a failure always gives status 1"),
    _refused(
        "--perf-with-cache", "--perf stores the time with a warm program cache, and none for a cold one"
    ),
    _refused("--measure-memory", "use tt-metal's runner, or call ttnn.graph's capture in the module's `run`"),
    _refused("--trace-params", "use tt-metal's runner to trace; `opsweep query vector` lists parameters"),
    _refused("--mesh-dims", _SPLIT),
    _gathered(RunnerFlags),
)
