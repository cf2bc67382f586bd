"""Settings, the Python API, completion, and how output suits where it goes."""

import fcntl
import os
import pty
import re
import struct
import termios
from contextlib import suppress

import pytest

FAILING = """
    axes = {"shape": [[6, 12, 256, 256], [1]], "note": ["word " * 30]}
    parameters = {"a_suite_with_quite_a_long_name": axes}
    def run(shape, note, device): return len(shape) == 1, "0.5"
"""


def on_a_terminal(project, *args):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    process = project.start(*args, stdout=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while more := os.read(ours, 4096):
            shown += more
    project.finish(process, None)
    return shown.decode()


def test_tables_fit_80_columns_and_colour_goes_only_where_it_is_wanted(project):
    project.sweep("eltwise.binary_backward.a_long_name_for_an_op.a_long_name_for_an_op", FAILING)
    project.env = {"TERM": "xterm", "COLUMNS": "", "NO_COLOR": ""}
    commands = [["run"], ["generate"], ["triage"], ["list", "suites"]]
    for command in commands + [
        ["query", view] for view in ("failures", "vector", "result", "history", "runs")
    ]:
        lines = re.sub(r"\x1b\[[\d;]*m", "", on_a_terminal(project, *command)).splitlines()
        assert lines and max(map(len, lines)) <= 80, command
    assert "\x1b[31m" in on_a_terminal(project, "query", "failures")
    assert "\x1b" not in project("query", "failures").stdout
    project.env["NO_COLOR"] = "1"
    assert "\x1b" not in on_a_terminal(project, "query", "failures")


def test_settings_yield_to_variables_and_those_to_options(project):
    project.write("suites/m.py", FAILING)
    project.write(
        "pyproject.toml", '\ufeff[tool.opsweep]\r\nsweeps = "suites"\r\nstore = "a.db"\r\ntag = "team"'
    )
    inside = type(project)(project.root / "suites")
    assert inside.json("generate")[0]["tag"] == "team"
    inside.env["OPSWEEP_STORE"] = "b.db"
    inside("generate")
    inside("--store", "c.db", "generate")
    made = sorted(str(path.relative_to(project.root)) for path in project.root.rglob("*.db"))
    assert made == ["a.db", "suites/b.db", "suites/c.db"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("stor = 'x'", "did you mean 'store'"), ("workers = 'all'", "workers"), ("tag =", "line 2")],
)
def test_a_bad_setting_is_named(project, line, cause):
    project.write("pyproject.toml", f"[tool.opsweep]\n{line}\n")
    assert cause in project.error("query")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("qu", "query"),
        ("run --module-name una", "unary.exp"),
        ("run --backend tens", "tensix"),
        ("query fa", "failures"),
    ],
)
def test_shell_completion(project, typed, offered):
    project.sweep("unary.exp", FAILING)
    words = {"COMP_WORDS": f"opsweep {typed}", "COMP_CWORD": str(len(typed.split()))}
    project.env = {"_OPSWEEP_COMPLETE": "bash_complete", **words}
    assert f"plain,{offered}" in project().stdout.split()


def test_a_script_needs_no_main_guard(project):
    project.sweep("m", FAILING)
    script = """
        import opsweep
        print("once")
        assert [each.suite.size for each in opsweep.generate("m")] == [2]
        report = opsweep.run("m", workers=2)
        assert not report and report.totals["failed"] == 1
        assert opsweep.run("m", where={"shape": [1]})
        (group,) = opsweep.triage(run_id=report.run.id).groups
        assert group.count == 1 and group.precision == 1
        assert list(opsweep.results(status="FAIL", metric="pcc<0.9")["shape"]) == [(6, 12, 256, 256)]
    """
    assert project.finish(project.python(project.write("script.py", script))).stdout == "once\n"
