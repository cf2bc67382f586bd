from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any

import click

from opsweep.cli import options, ttmetal_flags
from opsweep.model import Selection


@click.command(
    "generate",
    cls=ttmetal_flags.Command,
    epilog="""\b
Examples:
  opsweep generate --dry-run
  opsweep generate --module-name eltwise.unary --pairwise
  opsweep generate --module-name 'matmul*' --sample 1000 --tag nightly""",
)
@options.places
@options.select_suites
@options.thinning
@click.option(
    "--seed", type=options.SEED, default=0, metavar="N", help="Varies which vectors thinning keeps."
)
@click.option("--dry-run", is_flag=True, help="Count the vectors, and store nothing.")
@options.output_format
@ttmetal_flags.generator
def command(
    store: str | None,
    sweeps: str | None,
    selection: Selection,
    sample: int | None,
    pairwise: bool,
    strength: int | None,
    seed: int,
    dry_run: bool,
    output_format: str,
    clean: bool,
    dump_file: bool,
) -> None:
    """Expand suites into the store.

    `run` does this by itself. Thinning that is given here stays until the suite is generated again.
    """
    from opsweep.isolation import Template

    if clean and not selection.modules:
        raise click.UsageError("--clean needs --module-name")
    with ExitStack() as stack:
        template = stack.enter_context(Template())

        from opsweep.cli.output import Record, emit, print_table, say
        from opsweep.errors import InputError
        from opsweep.generation import Expansion, Thinning, generate
        from opsweep.modules import find_folder
        from opsweep.store import NoStore, open_store

        thinning = Thinning.of(sample, strength, seed, pairwise)
        folder = find_folder(sweeps)
        opened = None
        with suppress(NoStore):
            opened = stack.enter_context(open_store(store, create=not dry_run))
        if clean and opened and not dry_run:
            selection.pick_modules(folder.names(), f"in {folder.path}")
            ttmetal_flags.clean(opened, selection)
        dumped: list[Expansion] = []
        keep = dumped.append if dump_file and not dry_run else None
        done = generate(opened, folder, selection, template, thinning, dry_run=dry_run, on_suite=keep)
    if dumped:
        ttmetal_flags.dump(dumped, sweeps)

    def table(records: Iterable[Record]) -> None:
        if done.suites:
            print_table(
                records, ["module", "suite", *["product"] * bool(thinning), "vectors", "invalid", "change"]
            )

    records: list[dict[str, Any]] = [
        {
            "module": each.suite.module,
            "suite": each.suite.name,
            "tag": each.suite.tag,
            "product": each.product_size,
            "vectors": each.suite.size,
            "invalid": each.suite.invalid,
            "change": each.change,
        }
        for each in done.suites
    ]
    emit(records, output_format, table)
    for each in done.suites:
        if each.warning:
            say(f"warning: module {each.suite.module}, suite {each.suite.name!r}: {each.warning}")
    if done.suites:
        total = sum(each.suite.size for each in done.suites)
        say(f"{total:,} vectors in {len(done.suites):,} suite(s)" + "; nothing was stored" * dry_run)
    if done.errors:
        raise InputError("\n".join(done.errors))
