"""The Python API: it can do what each command does."""

import builtins
import inspect
import json
import re
import sys
from importlib import import_module

import click
import pytest
from click.testing import CliRunner

import opsweep
from opsweep.cli import main
from opsweep.tenstorrent.ttmetal.flags import GeneratorFlags, RunnerFlags
from support import ROOT

CONTEXT = click.Context(main)
# Each command's function, the words that it needs, and its options that only shape the output or exit status.
COMMANDS = {
    "accuracy": ("accuracy", [], set()),
    "baseline": ("baseline", [], set()),
    "bisect": ("bisect", [], set()),
    "diff": ("diff", [], {"limit", "fail_on"}),
    "explain": ("explain", [], set()),
    "export": ("export", ["pinned"], set()),
    "generate": ("generate", [], set()),
    "import": ("import_files", ["a.json"], set()),
    "list": ("available", [], set()),
    "new": ("new_sweep", ["exp"], set()),
    "prune": ("prune", [], set()),
    "query": ("records", [], set()),
    "range": ("working_ranges", [], set()),
    "report": ("write_report", [], set()),
    "repro": ("reproduce", [], set()),
    "run": ("run", [], set()),
    "shrink": ("shrink", [], set()),
    "sync": ("sync", ["a.db", "b.db"], set()),
    "triage": ("triage", [], set()),
}
SPELT_OTHERWISE = {"op_argument": "op", "stores": "source", "yes": "confirm"}
SIZES = """
    parameters = {"s": {"size": [1, 2, 30, 40], "mode": ["a", "b"], "flag": [True, False]}}
    def run(size, mode, flag): return size < 30, "0.5"
"""
OFF_BY_ONE = """
    parameters = {"s": {"op": ["abs"], "shape": [[4, 8]], "dtype": ["float32"]}}
    def kernel(a): return a.abs() + 1
"""


def keywords(function):
    """Its own, and those of the TypedDict that its `**keywords` unpack."""
    names = set()
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_KEYWORD:
            typed = re.fullmatch(r"Unpack\[(\w+)\]", each.annotation)[1]
            names |= vars(sys.modules[function.__module__])[typed].__optional_keys__
        else:
            names.add(each.name)
    return names


class Called(Exception):
    pass


@pytest.mark.parametrize("name", main.list_commands(CONTEXT))
def test_a_command_hands_each_option_to_its_function(name, monkeypatch):
    public, words, printing = COMMANDS[name]
    function, command = getattr(opsweep, public), main.get_command(CONTEXT, name)

    def called(*args, **kwargs):
        raise Called(inspect.signature(function).bind_partial(*args).arguments | kwargs)

    monkeypatch.setattr(opsweep, public, called)
    error = CliRunner().invoke(command, words).exception
    assert isinstance(error, Called), error
    (passed,) = error.args
    options = {SPELT_OTHERWISE.get(each.name, each.name) for each in command.params if each.expose_value}
    # Every command takes the two places, even one that it has no use for.
    options -= {"output_format", *printing, *({"store", "sweeps"} - keywords(function))}
    assert options <= {*passed, *getattr(passed.get("flags"), "_fields", ())}
    assert set(passed) <= keywords(function)
    assert f"`{public}(" in (ROOT / "docs/python.md").read_text()


def test_public_names_hide_nothing():
    assert not {*dir(builtins), "run", "inputs", "kernel", "reference", "backend"} & set(opsweep.__all__)
    for package in ("repro", "query", "report", "api", "analysis"):
        import_module(f"opsweep.{package}")
    assert all(callable(getattr(opsweep, name)) for name, *_ in COMMANDS.values())


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"]])
def test_help_imports_nothing_slow(project, words):
    imported = project.finish(project.python("-X", "importtime", "-m", "opsweep", *words)).stderr
    assert not re.search(r"\| +(opsweep\.(store|runner)|numpy|sqlalchemy)$", imported, re.MULTILINE)


@pytest.fixture
def here(project, monkeypatch):
    project.sweep("sizes", SIZES)
    monkeypatch.chdir(project.root)
    for name in ("STORE", "SWEEPS", "TAG", "BACKEND", "BASELINE"):
        monkeypatch.delenv(f"OPSWEEP_{name}", raising=False)
    return project


def test_a_dry_run_counts_and_stores_nothing(here):
    report = opsweep.run("sizes", where={"mode": "a"}, repeat=2, dry_run=True)
    assert report and report.planned == [{"module": "sizes", "suite": "s", "backend": "torch", "vectors": 16}]
    assert 8 <= opsweep.run(pairwise=True, dry_run=True).planned[0]["vectors"] < 16
    assert not (here.root / "results").exists()


def test_shards_failures_and_pinned_vectors(here):
    opsweep.run(shard=(1, 2), run_id="whole", workers=1)
    assert opsweep.run(resume=True, run_id="whole", dry_run=True).planned[0]["vectors"] == 8
    assert opsweep.run(shard=(2, 2), run_id="whole", workers=1).totals["total"] == 16
    opsweep.run(where={"size": 40, "mode": "a"}, run_id="few", workers=1)

    again = opsweep.run(failed=True, run_id="few", workers=1)
    assert again.run.id != "few" and (again.totals["total"], again.totals["failed"]) == (2, 2)

    path, count = opsweep.export("pinned", status="FAIL", where=["size=30"])
    assert count == opsweep.run(vectors=path, workers=1).totals["failed"] == 4
    assert list(opsweep.records("failures", limit=3)) == here.json("query", "failures", "--limit", 3)


def test_broken_modules_leave_the_others_done(here):
    here.sweep("broken", "import no_such_library")
    with pytest.raises(opsweep.BrokenModules, match="no_such_library") as raised:
        opsweep.generate()
    assert [each.suite.size for each in raised.value.done] == [16]
    assert [each["module"] for each in opsweep.available("suites", skip_modules="broken")["suites"]] == [
        "sizes"
    ]


def test_baseline_diff_report_sync_and_prune(here):
    opsweep.run(run_id="old", workers=1)
    path, accepted = opsweep.baseline()
    assert (accepted.passes, accepted.failures) == (8, 8) and path.is_file()
    here.sweep("sizes", SIZES.replace("size < 30", "size < 2"))
    opsweep.run(run_id="new", workers=1)
    assert opsweep.diff("baseline").counts() == {"newly_failing": 4}
    assert opsweep.diff("old", "new", where={"mode": "a"}).counts() == {"newly_failing": 2}
    (junit,) = opsweep.write_report("junit.xml", run_id="new")
    assert junit.read_text().count("<failure") == 12

    copy = here.root / "copy.db"
    assert opsweep.sync("results/opsweep.db", copy)["results"] == 32
    assert opsweep.prune(keep=1, store=copy, confirm=lambda runs, url: False) == []
    assert [each["run_id"] for each in opsweep.prune(keep=1, store=copy)] == ["old"]
    assert [each["run_id"] for each in opsweep.records("runs", store=copy)] == ["new"]


def test_from_a_failure_to_its_cause_and_test(here):
    here.sweep("off", OFF_BY_ONE)
    assert not opsweep.run("off", workers=1)
    assert opsweep.explain(module="off").explanation.cause == "kernel"
    shrunk = opsweep.shrink(module="off", budget=3)
    assert shrunk.result.params != shrunk.original.params and shrunk.tries <= 3
    text, results, checked = opsweep.reproduce("test_off.py", vector_id=shrunk.result.vector_id)
    assert [(each.outcome, each.agrees) for each in checked] == [("fails", True)]
    assert [each.vector_id for each in results] == [shrunk.result.vector_id]
    assert (here.root / "test_off.py").read_text() == text
    assert "1 failed" in here.pytest("test_off.py", status=1).stdout


def test_measuring_a_new_sweep(here):
    assert opsweep.new_sweep("mine.neg").is_file()
    (measured,) = opsweep.accuracy(module="mine", dtype="float16")
    assert (measured.op, measured.dtype, measured.worst_ulp) == ("neg", "float16", 0)
    (works,) = opsweep.working_ranges("neg", dtype="float16", ulp=0, repeat=1)
    assert works.low < -60_000 and works.high > 60_000


def test_tt_metals_flags_and_files(here):
    opsweep.generate(flags=GeneratorFlags(dump_file=True))
    file = here.root / "vectors/vectors_export/sizes.json"
    (folder,) = opsweep.run(flags=RunnerFlags(read_file=file), workers=1).written
    assert sum(each["new"] for each in opsweep.import_files([file, folder], store="other.db")) == 32
    their_id = next(iter(json.loads(file.read_text())["s"]))
    assert list(opsweep.results("other.db", vector_id=their_id)["size"]) == [1]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: opsweep.results(modules="sizes"), "did you mean 'module'"),
        (lambda: opsweep.run(status="FAIL"), "unknown argument 'status'"),
        (lambda: opsweep.run(workers=0), "workers must be more than 0"),
        (lambda: opsweep.run(flags=RunnerFlags(result_dest="postgress")), "did you mean 'postgres'"),
        (lambda: opsweep.prune(keep=-1), "keep must be"),
        (lambda: opsweep.diff(drift=0.5), "drift must be more than 1"),
        (lambda: list(opsweep.records("failure")), "did you mean 'failures'"),
        (lambda: opsweep.export("parket"), "did you mean 'parquet'"),
        (lambda: opsweep.write_report(format="pdf"), "unknown format 'pdf'"),
        (lambda: opsweep.available("op"), "did you mean 'ops'"),
        (lambda: opsweep.accuracy("exp", backends="torch"), "did you mean 'backend'"),
        (lambda: opsweep.sync("a.db"), "give both"),
    ],
)
def test_a_bad_argument_is_named(here, call, cause):
    with pytest.raises(opsweep.OpsweepError, match=cause):
        call()
