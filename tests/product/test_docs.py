import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import click
import pytest

from opsweep.cli import main
from support import ROOT, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A Python block whose first line names a file is saved under that name. A `python run` block is run.
BLOCK = re.compile(r"^```(console|python)( run)?\n(.*?)^```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/]+\.py)\n")
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# On these pages a command prints what is shown, and exits with 0 unless `# exit status N` follows it.
EXACT = {"README.md", "triton.md", "memory.md"}
VARYING = re.compile(r"\b[0-9a-f]{12}\b|\b[\d.]+ ?s$", re.MULTILINE)  # run ids and times
PROGRESS = re.compile(r"^\d+/\d+, .*\n", re.MULTILINE)  # only a slow run prints these
ROOT_CONTEXT = click.Context(main)


def runnable(page):
    return any(kind == "console" or run for kind, run, _ in BLOCK.findall(page.read_text()))


def shows(printed, real):
    """Whether a page's output is the real one. `...` stands for lines, or within a line for any text."""
    pattern = ""
    for line in VARYING.sub("*", printed).splitlines():
        if line.strip() == "...":
            pattern += r"(?:.*\n)*"
        else:
            pattern += ".*".join(map(re.escape, line.rstrip().split("..."))) + r" *\n"
    return bool(re.fullmatch(pattern, VARYING.sub("*", PROGRESS.sub("", real))))


def test_printed_output_may_leave_out_only_what_it_marks():
    real = "run 91c51bc9a896: 48 vectors\nflash  24  24\n24 failed in 7.0 s\n"
    assert shows("run 0123456789ab: 48 vectors\n...\n24 failed in 12.5 s\n", real)
    assert shows("...\nflash ... 24\n...\n", real)
    assert not shows("...\nflash  24  23\n...\n", real)
    assert not shows("run ... 24\n...\n", real)
    assert not shows("...\nflash  24  24\n", real)
    assert not shows("", real)


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_work_in_order(project, page):
    if page.name == "triton.md":
        require(find_spec("triton"), "Triton")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPSWEEP_")} | path
    exports = []
    for kind, run, text in BLOCK.findall(page.read_text()):
        if run:
            project.finish(project.python("-c", text))
        elif kind == "python" and (name := FILE_NAME.match(text)):
            project.write(name[1], text)
        for command, printed in COMMAND.findall(text) if kind == "console" else ():
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", "\n".join([*exports, command])],
                cwd=project.root,
                env=env,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if page.name in EXACT else subprocess.PIPE,
                text=True,
            )
            if command.startswith("export "):
                exports.append(command)
            if page.name in EXACT:
                status = int(command.partition("# exit status ")[2] or 0)
                assert done.returncode == status and shows(printed, done.stdout), f"{command}\n{done.stdout}"
            else:
                # Many examples find failures, for which the status is 1.
                assert done.returncode in (0, 1), f"{command}\n{done.stderr}"
                assert "Traceback" not in done.stderr, f"{command}\n{done.stderr}"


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
