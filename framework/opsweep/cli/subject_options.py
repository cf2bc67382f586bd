"""The options with which `range` and `accuracy` say what to measure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from opsweep.cli import completion, options
from opsweep.errors import InputError

if TYPE_CHECKING:
    from opsweep.analysis.subject import Subject

subject = options.combined(
    click.argument("op_argument", metavar="[OP]", required=False),
    click.option("--op", metavar="NAME", help="The same as OP."),
    click.option(
        "--module-name",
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
        "--set", "axes", multiple=True, metavar="PARAM=VALUE", help="A keyword of the op, or an axis."
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        default=300,
        metavar="SECONDS",
        help="For each dtype.  [default: 300]",
    ),
    options.places,
)


def read_subject(given: dict[str, Any], **stated: Any) -> Subject:
    """`stated` are axes that have options of their own."""
    from opsweep.analysis.subject import Subject
    from opsweep.model import Selection
    from opsweep.modules import find_folder
    from opsweep.values.where import typed

    if given["op"] and given["op_argument"]:
        raise InputError("name the op once")
    params = {name: value for name, value in stated.items() if value is not None}
    for text in given["axes"]:
        name, equals, value = text.partition("=")
        if not equals or name.strip() in ("", "op", "dtype"):
            raise InputError(f"--set takes PARAM=VALUE, for any axis but op and dtype, not {text!r}")
        params[name.strip()] = typed(value.strip())
    folder = module = None
    if name := given["module_name"]:
        folder = find_folder(given["sweeps"])
        modules = Selection(modules=(name,)).pick_modules(folder.names(), f"in {folder.path}")
        if name not in modules and len(modules) > 1:
            raise InputError(f"--module-name must pick one module; {name!r} picks {', '.join(modules[:5])}")
        module = name if name in modules else modules[0]
    return Subject(
        given["op"] or given["op_argument"], given["backend"], given["device"], module, folder, params
    )


def dtypes(usual: str) -> options.Decorator:
    return options.listed("--dtype", "dtypes", "NAME", f"Commas separate.  [default: {usual}]")
