from collections.abc import Iterable, Iterator
from typing import Any

import click

import opsweep
from opsweep.cli import options

_PAGE = 50
_VIEWS = {
    "summary": "summary",
    "failures": "results",
    "detail": "results",
    "vector": "vectors",
    "result": "whole",
    "history": "history",
    "runs": "runs",
}


@click.command(
    "query",
    epilog="""\b
Examples:
  opsweep query summary
  opsweep query failures --module-name eltwise --where dtype=bfloat8_b
  opsweep query detail --metric 'pcc<0.99' --format csv
  opsweep query result --data-seed 11079580""",
)
@click.argument("view", type=click.Choice(list(_VIEWS), case_sensitive=False), default="summary")
@options.places
@options.select_results
@options.limit(f"0 for no limit.  [default: {_PAGE} in a table]")
@options.output_format
def command(view: str, sweeps: str | None, limit: int | None, output_format: str, **given: Any) -> None:
    """Look at stored results, vectors and runs.

    Results are each vector's latest, unless told otherwise.

    \b
    summary   counts for each module and suite
    failures  the unexpected failures
    detail    results with their parameters and figures
    vector    vectors with their parameters and validity
    result    everything about a result, its traceback included
    history   every result of each vector, oldest first
    runs      the runs, newest first
    """
    from opsweep.cli import views
    from opsweep.cli.output import emit, say

    if limit is None:
        limit = _PAGE if output_format == "table" and view != "summary" else 0

    def page(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        shown = 0
        for record in records:
            if limit and shown == limit:
                say(f"There are more than these {limit}; --limit 0 shows them all.")
                return
            shown += 1
            yield record
        if not shown:
            say("No failures match." if view == "failures" else "Nothing matches.")

    found = opsweep.records(view, limit=limit + 1 if limit else 0, **given)
    emit(page(found), output_format, getattr(views, _VIEWS[view]))
