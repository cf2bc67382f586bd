import textwrap

import pytest

from opsweep.backends import BackendOptions
from opsweep.isolation import Template
from opsweep.model import Task, Vector
from opsweep.modules import find_folder
from opsweep.runner import Replayer
from opsweep.values import dumps, vector_id


@pytest.fixture(scope="module")
def template():
    with Template() as started:
        yield started


@pytest.fixture
def sweep(project, template):
    """Writes a module and runs vectors of it. Gives the arguments of `explain`, with the results last."""

    def run(source, *vectors, device=None, timeout=None):
        axes = {name: [value] for name, value in vectors[0].items()}
        project.sweep("case", f"{textwrap.dedent(source)}\nparameters = {{'all': {axes!r}}}\n")
        folder, texts = find_folder(project.root / "sweeps"), list(map(dumps, vectors))
        replayer = Replayer(
            template, folder, "case", None, BackendOptions(device), timeout=timeout, workers=1
        )
        try:
            results = replayer.run(
                Task(Vector(vector_id("case", "all", each), "case", "all", each), 7) for each in texts
            )
        finally:
            replayer.close()
        return template, folder, results if len(results) > 1 else results[0]

    return run
