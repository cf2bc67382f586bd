import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click
import pytest

from opsweep.cli import main
from support import ROOT, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A Python block whose first line names a file is saved under that name. A `python run` block is run, and a
# `text` block straight after it is what it prints.
STEP = re.compile(
    r"^```(console|python)( run)?\n(.*?)^```\n(?:\n```text\n(.*?)^```)?|^(In a new folder)",
    re.MULTILINE | re.DOTALL,
)
FILE_NAME = re.compile(r"# ([\w/]+\.py)\n")
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUN_ID, SECONDS, DATE = r"\b[0-9a-f]{12}\b", r"\b[\d.]+ ?s$", r"\b\d{4}-\d\d-\d\dT\d\d:\d\d"
VARYING = re.compile(f"{RUN_ID}|{SECONDS}|{DATE}", re.MULTILINE)
PROGRESS = re.compile(r"^\d+/\d+, .*\n", re.MULTILINE)  # only a slow run prints these
ROOT_CONTEXT = click.Context(main)


def runnable(page):
    return any(kind == "console" or run for kind, run, *_ in STEP.findall(page.read_text()))


def shows(printed, real):
    """Whether a page has the real output, but for where it wraps. `...` stands for lines, or any text."""
    pattern = r"\s*"
    for line in filter(str.strip, VARYING.sub("*", printed).splitlines()):
        if line.strip() == "...":
            pattern += r"(?:.*\n)*? *"
        else:
            words = (r".*".join(map(re.escape, word.split("..."))) for word in line.split())
            pattern += " +".join(words) + r"\s+"
    return bool(re.fullmatch(pattern, VARYING.sub("*", PROGRESS.sub("", real))))


def test_printed_output_may_leave_out_only_what_it_marks():
    real = "run 91c51bc9a896: 48 vectors\nflash  24  24\n24 failed in 7.0 s\n"
    assert shows("run 0123456789ab: 48 vectors\n...\n24 failed in 12.5 s\n", real)
    assert shows("...\nflash ... 24\n...\n", real)
    assert not shows("...\nflash  24  23\n...\n", real)
    assert not shows("run ... 24\n...\n", real)
    assert not shows("...\nflash  24  24\n", real)
    assert shows("...\nflash 24\n  24\n...\n", real)
    assert not shows("...\nflash 24\n24 failed ...\n", real)
    assert not shows("", real)


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_print_what_it_shows(tmp_path, page):
    if page.name == "triton.md":
        require(find_spec("triton"), "Triton")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPSWEEP_")} | path
    exports, folder = [], tmp_path / "first"
    folder.mkdir()

    def check(command, printed, status=0):
        done = subprocess.run(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        is_as_shown = shows(printed, done.stdout) if printed else "Traceback" not in done.stdout
        assert done.returncode == status and is_as_shown, f"{command[-1]}\n{done.stdout}"

    for kind, run, text, output, is_new_folder in STEP.findall(page.read_text()):
        if is_new_folder:
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
        elif run:
            check([sys.executable, "-c", text], output)
        elif kind == "python" and (name := FILE_NAME.match(text)):
            (folder / name[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / name[1]).write_text(text)
        for command, printed in COMMAND.findall(text) if kind == "console" else ():
            status = int(command.partition("# exit status ")[2] or 0)
            check(["bash", "-o", "pipefail", "-c", "\n".join([*exports, command])], printed, status)
            if command.startswith("export "):
                exports.append(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_output_is_shown_where_nothing_compares_it(page):
    rest = STEP.sub(lambda step: "" if step[2] or not step[4] else step[0], page.read_text())
    assert not re.search(r"^\$ ", rest, re.MULTILINE)
    assert "```text" not in rest or page.name == "cli.md"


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
