"""A new run that is refused is stored without results, so that nothing judges the run before in its place."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from opsweep.errors import OpsweepError
from opsweep.model import Problem, Run
from opsweep.modules import Checkout, SweepFolder
from opsweep.project import working_tree
from opsweep.runner.facts import facts
from opsweep.runner.request import Request
from opsweep.store import Store
from opsweep.values import fragment_hash


def _false_start_id(run_id: str) -> str:
    """Never the run's own id, which other shards may be using, or a prefix that might be taken for it."""
    return f"{fragment_hash(f'false start {run_id!a}'):016x}"[:12]


@contextmanager
def noting_a_false_start(
    store: Store | None, request: Request, run_id: str | None, resume: bool
) -> Iterator[None]:
    """A request that only follows up on earlier runs was never meant to take their place."""
    follows_up = request.failed or (resume and (run_id or not request.stated()))
    try:
        yield
    except BaseException as error:
        if store and not follows_up:
            request, now = request.tagged(), time.time()
            lines = str(error).splitlines() or [type(error).__name__]
            code = working_tree().code
            run = Run(
                _false_start_id(run_id) if run_id else os.urandom(6).hex(),
                now,
                now,
                tag=request.selection.tag or "",
                request=request.stated(),
                errors=list(map(Problem, lines)),
                tree=code.tree,
                edits=code.edits,
                **facts(SweepFolder(Checkout(os.getcwd()))),
            )
            with suppress(OpsweepError):  # the store may be what failed
                store.put_run(run)
        raise


def forget_a_false_start(store: Store, run_id: str | None) -> None:
    if run_id and any(run.id == _false_start_id(run_id) for run in store.runs()):
        store.remove_run(_false_start_id(run_id))
