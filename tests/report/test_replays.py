"""A report is written whatever the kernels do, and wherever the modules are."""

import shutil

import pytest

from support import Project

SWEEP = """
    import os
    import time

    parameters = {"nightly": {"op": ["neg"], "shape": [[4, 8]], "dtype": ["bfloat16"]}}

    def kernel(a):
        if os.environ.get("NOW") == "hang":
            time.sleep(3600)
        if os.environ.get("NOW") == "crash":
            os.abort()
        return a
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ran"))
    project.sweep("mine", SWEEP)
    project("run", status=1)
    return project


@pytest.mark.parametrize(
    ("now", "timeout", "said"), [("hang", 2, "took more than"), ("crash", 600, "SIGABRT")]
)
def test_a_kernel_that_hangs_or_crashes_costs_only_its_cause_and_plot(ran, now, timeout, said):
    page = Project(ran.root, {"NOW": now})(
        "report", "--timeout", timeout, "--format", "html", "-o", "-"
    ).stdout
    assert "1 of 1 result failed" in page and "cause: kernel" not in page
    assert "There is no plot of neg on torch" in page and page.count(said) == 2


def test_a_store_alone_is_enough(ran, project):
    shutil.copytree(ran.root / "results", project.root / "results")
    assert project("report").stderr == "wrote results/report.html\n"
    page = (project.root / "results/report.html").read_text()
    assert "neg is inaccurate" in page and "sweep modules, which were not at hand" in page
