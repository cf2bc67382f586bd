"""Options that several commands share. Each is named after its argument in the Python API."""

from collections.abc import Callable
from typing import Any

import click

from opsweep.cli import completion

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_ELASTIC = "opsweep.elastic"
SEED = click.IntRange(0)


class Headed(click.Option):
    """An option that a `Sectioned` command lists under a heading of its own."""

    def __init__(self, *names: Any, heading: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.heading = heading


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            if row := each.get_help_record(ctx):
                sections.setdefault(each.heading if isinstance(each, Headed) else "Options", []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


def _or_before_the_command(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
    return value or ctx.find_root().params.get(option.name or "")


def _store(ctx: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    elastic = ctx.meta.pop(_ELASTIC, None)
    if not value and not elastic:
        value, elastic = map(ctx.find_root().params.get, ("store", "elastic"))
    if value and elastic:
        raise click.UsageError("give --store or --elastic, not both")
    if elastic:
        from opsweep.store.addresses import elastic_url

        return elastic_url(elastic)
    return value


def _note_elastic(ctx: click.Context, _option: click.Parameter, value: str | None) -> None:
    if value == "":  # an unset shell variable must not send results to the default store
        raise click.BadParameter("it is empty")
    ctx.meta[_ELASTIC] = value


def _split(_ctx: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    parts = tuple(part.strip() for value in values for part in value.split(",") if part.strip())
    if values and not parts:  # an unset shell variable must not select everything
        raise click.BadParameter("it is empty")
    return parts


def listed(flag: str, name: str, metavar: str, help: str, **more: Any) -> Decorator:
    return click.option(flag, name, multiple=True, callback=_split, metavar=metavar, help=help, **more)


def seconds(flag: str, help: str, default: float | None = None) -> Decorator:
    return click.option(
        flag, type=click.FloatRange(0, min_open=True), default=default, metavar="SECONDS", help=help
    )


def limit(help: str, default: int | None = None) -> Decorator:
    return click.option("--limit", type=click.IntRange(0), default=default, metavar="N", help=help)


def turns_off(flag: str, name: str, help: str) -> Decorator:
    return click.option(flag, name, is_flag=True, callback=lambda _ctx, _option, given: not given, help=help)


def combined(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


places = combined(
    click.option(
        "--store",
        metavar="URL",
        callback=_store,
        help="A store's URL, or a SQLite file.  [default: OPSWEEP_STORE, else results/opsweep.db]",
    ),
    click.option(
        "--elastic",
        metavar="URL",
        is_eager=True,
        expose_value=False,
        callback=_note_elastic,
        help="An Elasticsearch store, by URL or by its name in [tool.opsweep.elastic].",
    ),
    click.option(
        "--sweeps",
        metavar="DIR",
        callback=_or_before_the_command,
        help="The sweep modules.  [default: OPSWEEP_SWEEPS, else ./sweeps, else the bundled suites]",
    ),
)
"""Gives the command `store` and `sweeps`."""

output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    help="How to print the data.  [default: table]",
)

thinning = combined(
    click.option("--sample", type=click.IntRange(1), metavar="N", help="Keep N valid vectors of each suite."),
    click.option("--pairwise", "pairwise", is_flag=True, help="Keep enough to cover every pair of values."),
    click.option("--strength", type=click.IntRange(1), metavar="T", help="Cover every T values together."),
)

select_suites = combined(
    listed(
        "--module-name",
        "module",
        "NAME",
        "Modules, by name, dotted prefix or glob. Commas separate.",
        shell_complete=completion.modules,
    ),
    listed(
        "--skip-modules", "skip_modules", "NAME", "Modules to leave out.", shell_complete=completion.modules
    ),
    listed("--suite-name", "suite", "NAME", "Suites, by name."),
    click.option("--tag", help="Keeps people's suites and results apart.  [default: write as you, read all]"),
)
select_vectors = combined(
    select_suites,
    listed("--vector-id", "vector_id", "ID", "Vectors, by any unique prefix of their id."),
    click.option("--where", multiple=True, metavar="PARAM=VALUE", help="Vectors with that value."),
)
select_results = combined(
    select_vectors,
    click.option("--run-id", metavar="ID", help="One run, by any unique prefix, or `last`."),
    click.option("--data-seed", type=SEED, metavar="N", help="Results with that seed, from any run."),
    click.option(
        "--backend", metavar="NAME", shell_complete=completion.backends, help="Results from that backend."
    ),
    listed("--status", "status", "STATUS", "Results with that status. FAIL is every FAIL_* status."),
    listed("--kind", "kind", "KIND", "Results of that kind, such as mismatch or crash."),
    click.option("--metric", multiple=True, metavar="BOUND", help="Results within 'pcc<0.99'."),
    click.option("--all", is_flag=True, help="Every result on record, not each vector's latest."),
)
