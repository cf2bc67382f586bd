"""The options with which `range` and `accuracy` say what to measure."""

from typing import Any

import click

from opsweep.cli import completion, options
from opsweep.errors import InputError


def _axes(_ctx: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    axes = {}
    for text in texts:
        from opsweep.values.where import typed

        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise InputError(f"--set takes PARAM=VALUE, not {text!r}")
        axes[name.strip()] = typed(value.strip())
    return axes


subject = options.combined(
    click.argument("op_argument", metavar="[OP]", required=False),
    click.option("--op", metavar="NAME", help="The same as OP."),
    click.option(
        "--module-name",
        "module",
        metavar="NAME",
        shell_complete=completion.modules,
        help="Measure this module's op or kernel, with its first vector's keywords.",
    ),
    click.option(
        "--backend",
        metavar="NAME",
        shell_complete=completion.backends,
        help="The op library under test.  [default: the module's, else torch]",
    ),
    click.option("--device", metavar="NAME", help="The backend's device, such as cpu or cuda."),
    click.option(
        "--set",
        "axes",
        multiple=True,
        callback=_axes,
        metavar="PARAM=VALUE",
        help="A keyword of the op, or an axis.",
    ),
    options.places,
)


def named_op(op: str | None, op_argument: str | None) -> str | None:
    if op and op_argument:
        raise InputError("name the op once")
    return op or op_argument


def dtypes(usual: str) -> options.Decorator:
    return options.listed("--dtype", "dtype", "NAME", f"Commas separate.  [default: {usual}]")
