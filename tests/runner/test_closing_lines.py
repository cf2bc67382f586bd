import click

from opsweep.cli.progress import ShownProgress
from opsweep.model import Failure, Result, Run
from opsweep.runner import RunReport
from opsweep.store.base import as_counts, count_key


def test_a_mistake_in_the_sweep_is_named_and_is_no_failure_of_the_op(capsys):
    place = ("r", "0" * 16, 0, "norms.rms", "nightly", "me", "{}", "torch", "cpu")
    failure = Failure("exception", phase="reference")
    mistake = Result(*place, "NOT_RUN", "module", 1, 0.0, message="IndexError: no dim 3", failure=failure)
    progress = ShownProgress(bar=False)
    progress.advance([mistake, mistake])
    with click.Context(click.Command("run")):
        progress.sum_up(RunReport(Run("r", 0.0), as_counts({count_key(mistake): 2}), []))
    assert capsys.readouterr().err.splitlines()[1:] == [
        "error: 2 could not be run, for a mistake in the sweep and not in the op",
        "  norms.rms: IndexError: no dim 3",
        "next: opsweep query result --run-id r --kind module",
    ]
