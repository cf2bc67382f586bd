"""Shell completion for option values. It reads file names only, so it is quick and runs no module."""

from collections.abc import Iterable
from contextlib import suppress

import click

from opsweep.errors import OpsweepError


def _starting(names: Iterable[str], typed: str) -> list[str]:
    return [name for name in names if name.startswith(typed)]


def modules(ctx: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    from opsweep.modules import find_folder

    with suppress(OpsweepError):
        return _starting(find_folder(ctx.params.get("sweeps")).names(), typed)
    return []


def backends(_ctx: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    from opsweep.backends import backend_names

    return _starting(backend_names(), typed)
