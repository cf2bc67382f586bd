import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from opsweep.cli import main
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A Python block whose first line names a file is saved under that name. A `python run` block is run.
BLOCK = re.compile(r"^```(console|python)( run)?\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/]+\.py)\n")
ROOT_CONTEXT = click.Context(main)


def runnable(page):
    return any(kind == "console" or run for kind, run, _ in BLOCK.findall(page.read_text()))


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_work_in_order(project, page):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPSWEEP_")} | path
    for kind, run, text in BLOCK.findall(page.read_text()):
        if run:
            project.finish(project.python("-c", text))
        elif kind == "python" and (name := FILE_NAME.match(text)):
            project.write(name[1], text)
        for command in re.findall(r"^\$ ((?:.*\\\n)*.*)", text, re.MULTILINE) if kind == "console" else ():
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", command],
                cwd=project.root,
                env=env,
                capture_output=True,
                text=True,
            )
            # Many examples find failures, for which the status is 1.
            assert done.returncode in (0, 1) and "Traceback" not in done.stderr, f"{command}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]*))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
    for name, rest in re.findall(r"(?:^\$? *|`)opsweep ([a-z]+)((?: [^`|#\n]*)?)", text, re.MULTILINE):
        if name in main.list_commands(ROOT_CONTEXT):
            known = {flag for option in main.get_command(ROOT_CONTEXT, name).params for flag in option.opts}
            assert set(re.findall(r" (--[a-z][\w-]*)", rest)) <= known | {"--help"}, f"opsweep {name}{rest}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_command_reference_is_current(project):
    current = project.finish(project.python(ROOT / "scripts/cli_reference.py")).stdout
    assert (ROOT / "docs/cli.md").read_text() == current, "run: python scripts/cli_reference.py > docs/cli.md"


@pytest.mark.parametrize("name", main.list_commands(ROOT_CONTEXT))
def test_each_help_has_examples(name):
    assert f"opsweep {name}" in main.get_command(ROOT_CONTEXT, name).epilog
