"""The documented workflow: linted, and its own shell steps run as GitHub would run them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from support import ROOT, require

WORKFLOW = ROOT / "docs/nightly.yml"
SWEEP = """
    import os

    parameters = {"nightly": {"n": range(8)}}

    def run(n):
        return str(n) not in os.environ["BROKEN"], "wrong"
"""


def test_actionlint_accepts_it():
    path = f"{ROOT / '.envs/servers/bin'}{os.pathsep}{os.environ['PATH']}"
    require(actionlint := shutil.which("actionlint", path=path), "actionlint")
    linted = subprocess.run([actionlint, WORKFLOW], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")


def step(project, name, **variables):
    steps = [each for job in yaml.safe_load(WORKFLOW.read_text())["jobs"].values() for each in job["steps"]]
    script = next(each["run"] for each in steps if each.get("name") == name)
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPSWEEP_")}
    env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}", "OPSWEEP_TAG": "nightly"}
    return subprocess.run(["bash", "-e", "-c", script], cwd=project.root, env=env | variables).returncode


def test_the_gate_passes_known_failures_and_stops_new_ones(project):
    project.sweep("ops", SWEEP)
    project.env |= {"BROKEN": "1", "OPSWEEP_TAG": "nightly"}
    project("run", "--store", "first.db", status=1)
    project("baseline", "--store", "first.db")

    night = {"RUN": "nightly-1", "BROKEN": "16", "GITHUB_STEP_SUMMARY": "page.md"}
    for shard in "12":
        assert step(project, "Run this shard", SHARD=shard, SHARDS="2", **night) == 0
    assert step(project, "Merge the shards") == step(project, "Report", **night) == 0
    assert "2 of 8 results failed, 1 of them new" in (project.root / "page.md").read_text()
    assert step(project, "Fail on what is new", **night) == 1
    project("baseline", "--store", "results/opsweep.db")
    assert step(project, "Fail on what is new", **night) == 0
