import shutil
from pathlib import Path

import pytest

from opsweep.isolation import Template
from opsweep.model import Selection
from opsweep.modules import find_folder
from opsweep.runner import Request, run_sweeps
from opsweep.store import open_store


@pytest.fixture(scope="session")
def warm_template():
    """One for all the tests, so that torch is imported once."""
    with Template() as template:
        yield template


class Lab:
    """A project with the planted kernels, driven through the library."""

    def __init__(self, project, template, store):
        self.project, self.template, self.store = project, template, store
        self.folder = find_folder(project.root / "sweeps")

    def run(self, module, run_id=None, data_seed=None, **asked):
        selection = Selection(modules=tuple(module.split()), data_seed=data_seed)
        request = Request(selection, **{"sweeps": str(self.folder.path)} | asked)
        report = run_sweeps(self.store, self.template, request, run_id=run_id, workers=1)
        assert not report.errors
        return report


@pytest.fixture
def lab(project, warm_template):
    shutil.copytree(Path(__file__).with_name("sweeps"), project.root / "sweeps")
    with open_store(project.root / "results/opsweep.db", create=True) as store:
        yield Lab(project, warm_template, store)
