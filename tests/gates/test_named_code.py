"""A run tests the code that it was pointed at, and says which code that was."""

import os
import subprocess

import pytest

from opsweep.store import open_store

USES_LIBRARY = """
    from mylib.k import WORKS
    parameters = {"s": {"n": [1, 2, 3, 4]}}
    def run(n): return WORKS, "the kernel is broken"
"""
USES_IT_LATE = """
    parameters = {"s": {"n": [1, 2, 3, 4]}}
    def run(n):
        from mylib import k
        return k.WORKS, "the kernel is broken"
"""
BY_VARIABLE = """
    import os
    parameters = {"s": {"n": [1, 2, 3, 4]}}
    def run(n): return "BROKEN" not in os.environ, ""
"""
FAILS = "parameters = {'s': {'n': [1]}}\ndef run(n): return False, 'wrong'"


def library(project, folder, works):
    project.write(f"{folder}/mylib/__init__.py", "")
    project.write(f"{folder}/mylib/k.py", f"WORKS = {works}")


def commit(folder):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "x", "--allow-empty"]):
        subprocess.run([*git, *words], cwd=folder, check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], cwd=folder, text=True).strip()


def runs(project):
    with open_store(project.root / "results/opsweep.db") as store:
        return store.runs()


def installed_script(project, module, *args, status):
    """Unlike `python -m`, an installed command doesn't have the current folder on its import path."""
    script = project.write(
        "bin/command.py", f"import runpy; runpy.run_module({module!r}, run_name='__main__')"
    )
    return project.finish(project.python(script, *args), status)


@pytest.mark.parametrize(("code", "sweeps"), [(".", "sweeps"), ("src", "tests/sweeps")])
def test_the_projects_files_win_over_an_installed_copy(project, code, sweeps):
    library(project, "site", True)
    library(project, code, False)
    project.write("pyproject.toml", f"[tool.opsweep]\nsweeps = '{sweeps}'")
    project.write(f"{sweeps}/m.py", USES_LIBRARY)
    project.env["PYTHONPATH"] = str(project.root / "site")
    assert "4 failed" in installed_script(project, "opsweep", "run", status=1).stderr
    assert "4 failed" in installed_script(project, "opsweep", "run", "--in-process", status=1).stderr
    assert "4 failed" in installed_script(project, "pytest", "--opsweep", sweeps, status=1).stdout
    project("repro", "-o", "test_bug.py")
    assert "4 failed" in installed_script(project, "pytest", "test_bug.py", status=1).stdout


def test_another_copy_that_is_already_imported_is_refused(project):
    library(project, "site", True)
    library(project, ".", False)
    project.sweep("m", USES_LIBRARY)
    project.env["PYTHONPATH"] = str(project.root / "site")
    refused = installed_script(project, "pytest", "-p", "mylib", "--opsweep", "sweeps", status=2)
    assert "mylib was already imported from" in refused.stdout
    library(project, ".", True)
    installed_script(project, "pytest", "-p", "mylib", "--opsweep", "sweeps", status=0)


def test_a_process_that_holds_older_code_does_not_pass_for_the_new(project):
    library(project, ".", True)
    project.sweep("m", USES_LIBRARY)
    script = """
        import importlib, pathlib, sys, opsweep
        print(opsweep.run(in_process=True).exit_status)
        pathlib.Path("mylib/k.py").write_text("WORKS = False")
        print(opsweep.run(in_process=True).exit_status)
        importlib.reload(sys.modules["mylib.k"])
        print(opsweep.run(in_process=True).exit_status)
    """
    assert project.finish(project.python(project.write("session.py", script))).stdout.split() == [
        "0",
        "3",
        "1",
    ]


@pytest.mark.parametrize(
    "options", [["--module-name", "m", "--resume"], ["--run-id", "N", "--shard", "1/1"]], ids=" ".join
)
def test_a_finished_command_runs_again_even_if_no_file_has_changed(project, options):
    project.sweep("m", BY_VARIABLE)
    project("run", *options)
    project.env["BROKEN"] = "1"
    assert "4 failed" in project("run", *options, status=1).stderr


@pytest.mark.parametrize(("module", "folder"), [(USES_LIBRARY, "."), (USES_IT_LATE, "elsewhere")])
def test_a_run_does_not_go_on_with_other_code(project, module, folder):
    library(project, folder, True)
    project.env["PYTHONPATH"] = str(project.root / folder)
    project.sweep("m", module)
    project("run", "--run-id", "N", "--shard", "1/2")
    library(project, folder, False)
    for options in (["--run-id", "N", "--shard", "2/2"], ["--run-id", "N", "--resume"], ["--resume"]):
        assert "tested other code: module m" in project.error("run", *options)
    assert "2 failed in" in project("run", "--shard", "1/2", "--resume", status=1).stderr
    library(project, folder, True)
    assert "4 passed" in project("run", "--run-id", "N", "--resume").stderr


LOADS_BY_ITSELF = """
    import ctypes, glob, importlib, subprocess, tempfile
    parameters = {"s": {"n": [1, 2]}}
    def built():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cc", "-shared", "-o", f"{folder}/k", *glob.glob("csrc/*")], check=True)
            return ctypes.CDLL(f"{folder}/k")
    def executed(path):
        exec(open(path).read(), names := {})
        return names["WORKS"]
    def run(n): return bool(%s), "the kernel is broken"
"""
LOADERS = {
    "importlib": ("kern.py", "importlib.import_module('ke' + 'rn').WORKS"),
    "exec": ("deep/er/kern.py", "executed(glob.glob('deep/*/*')[0])"),
    "compiled": ("csrc/kern.c", "built().works()"),
}


@pytest.mark.parametrize("kept", ["committed", "untracked", "without git"])
@pytest.mark.parametrize("loader", LOADERS)
def test_an_edit_counts_however_the_kernel_is_loaded(project, loader, kept):
    file, call = LOADERS[loader]
    text = "int works() { return %d; }" if loader == "compiled" else "WORKS = %d"
    project.sweep("m", LOADS_BY_ITSELF % call)
    if kept == "untracked":
        commit(project.root)
    project.write(file, text % 1)
    if kept == "committed":
        commit(project.root)
    project("run", "--run-id", "N", "--shard", "1/2")
    project.write(file, text % 0)
    assert "tested other code" in project.error("run", "--resume")
    assert "tested other code" in project.error("run", "--run-id", "N", "--shard", "2/2")
    project.write(file, text % 1)
    project.write("test_bug.py", "")
    project.write("notes.txt", "")
    assert "2 passed" in project("run", "--run-id", "N", "--resume").stderr


def test_a_rebuilt_library_counts_though_git_ignores_it(project):
    def build(works):
        source = project.write("build/lib/kern.c", f"int works() {{ return {works}; }}")
        subprocess.run(["cc", "-shared", "-o", source.with_name("libkern.so"), source], check=True)

    project.write(".gitignore", "build/")
    project.sweep("m", LOADS_BY_ITSELF % "ctypes.CDLL('build/lib/' + 'libkern.so').works()")
    commit(project.root)
    build(1)
    project("run", "--shard", "1/2")
    build(0)
    assert "tested other code" in project.error("run", "--resume")


def test_a_library_elsewhere_counts_when_an_axis_names_it(project, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    project.env["PYTHONPATH"] = str(elsewhere)
    source = """
        from importlib import import_module
        parameters = {"s": {"name": ["mylib.k"], "n": [1, 2]}}
        def run(name, n): return import_module(name).WORKS, ""
    """
    project.sweep("m", source)
    library(project, elsewhere, True)
    project("run", "--shard", "1/2")
    library(project, elsewhere, False)
    assert "tested other code" in project.error("run", "--resume")


@pytest.mark.parametrize("module", [USES_LIBRARY, USES_IT_LATE], ids=["at import", "in run"])
def test_a_file_in_the_sweeps_folder_wins_over_an_installed_package(project, module):
    library(project, "site", True)
    project.write("sweeps/mylib/k.py", "WORKS = False")
    project.write("site/named_like_a_sweep.py", "VALUE = 1")
    project.sweep("named_like_a_sweep", BY_VARIABLE)
    project.sweep("m", "    from named_like_a_sweep import VALUE" + module)
    project.env["PYTHONPATH"] = str(project.root / "site")
    for options in ([], ["--in-process"]):
        assert "4 passed, 4 failed" in project("run", *options, status=1).stderr
    assert "4 failed, 4 passed" in project.pytest("--opsweep", "sweeps", status=1).stdout


def test_it_wins_in_a_repro_too(project):
    project.write("site/kern.py", "def kernel(x): return x.exp()")
    project.write("sweeps/kern.py", "def kernel(x): return x")
    project.sweep("m", "from kern import kernel\nparameters = {'s': {'op': ['exp'], 'shape': [[8]]}}")
    project.env["PYTHONPATH"] = str(project.root / "site")
    project("run", status=1)
    project("repro", "-o", "test_bug.py")
    assert "1 failed" in project.pytest("test_bug.py", status=1).stdout


def test_a_file_in_the_sweeps_folder_that_cannot_win_is_refused(project):
    project.write("sweeps/msgspec.py", "WORKS = False")
    project.sweep("other", BY_VARIABLE)
    project.sweep("m", "    import msgspec" + BY_VARIABLE)
    message = project.error("run")
    assert "sweeps/msgspec.py; rename that" in message and "4 passed" in message


def test_a_run_records_the_librarys_commit_and_sees_its_native_sources(project, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("library")
    library(project, checkout, True)
    project.write(checkout / "csrc/kernel.cu", "// right\n")
    project.env["PYTHONPATH"] = str(checkout)
    project.sweep("m", USES_LIBRARY)
    ours, theirs = commit(project.root), commit(checkout)
    project("run", "--run-id", "N", "--shard", "1/2")
    (run,) = runs(project)
    assert (run.commit, run.commits["mylib"], run.project) == (ours, theirs, project.root.name)
    assert (run.commit_order.keys(), run.planned) == ({ours, theirs}, 4)
    project.write(checkout / "csrc/kernel.cu", "// wrong\n")
    assert "has changed" in project.error("run", "--run-id", "N", "--resume")
    commit(checkout)
    assert f"commit {theirs[:10]} of mylib" in project.error("run", "--run-id", "N", "--resume")


def test_a_fingerprint_is_the_same_in_any_clone_and_any_selection(project):
    for clone in ("one", "two"):
        library(project, clone, True)
        project.write(f"{clone}/sweeps/m.py", USES_LIBRARY)
        project.write(f"{clone}/sweeps/a.py", "import numpy\n" + FAILS)
    project("run", "--sweeps", "one/sweeps", "--module-name", "m")
    project("run", "--sweeps", "two/sweeps", status=1)
    first, second = runs(project)
    assert first.fingerprints["m"] == second.fingerprints["m"] != second.fingerprints["a"]


def test_a_run_that_fails_to_start_is_on_record_until_it_does(project):
    project.sweep("m", "import gone_library\n" + FAILS)
    project.error("run", "--run-id", "N")
    (run,) = runs(project)
    assert "gone_library" in str(run.errors[0]) and run.finished
    project.sweep("m", FAILS)
    project("run", "--run-id", "N", status=1)
    assert [(run.id, run.errors) for run in runs(project)] == [("N", [])]


def test_linked_folders_are_swept(project):
    project.sweep("m", BY_VARIABLE)
    project.write("elsewhere/bad.py", FAILS)
    os.symlink("../elsewhere", project.root / "sweeps/linked")
    os.symlink("../sweeps", project.root / "elsewhere/circle")
    assert {each["module"] for each in project.json("run", status=1)} == {"m", "linked.bad"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [(["v1.2/bad.py"], "folder v1.2"), (["a.b.py", "a/b.py"], "same dotted name"), ([], "leads nowhere")],
)
def test_what_cannot_be_swept_is_refused(project, files, cause):
    project.sweep("m", BY_VARIABLE)
    project.write("sweeps/tool-1.0/helper.py", "")
    for file in files:
        project.write(f"sweeps/{file}", FAILS)
    if not files:
        os.symlink("../gone", project.root / "sweeps/linked")
    message = project.error("run")
    assert cause in message and "4 passed" in message and "tool-1.0" not in message
    assert cause in project.pytest("--opsweep", status=4).stderr


@pytest.mark.parametrize("configured", [False, True])
def test_a_subfolder_has_the_projects_sweeps(project, configured):
    project.write("checks/m.py" if configured else "sweeps/m.py", FAILS)
    if configured:
        project.write("pyproject.toml", "[tool.opsweep]\nsweeps = 'checks'")
    project.root = project.write("part/pyproject.toml", "[project]\nname = 'part'").parent
    assert [each["module"] for each in project.json("run", status=1)] == ["m"]


LOOKALIKES = """
    import random, numpy, torch
    class Slots:
        __slots__ = ("n",)
        def __init__(self, n): self.n = n
    class Kernel:
        def __init__(self, n): self.n = n
        def go(self): return self.n
    class Holder:
        def __init__(self, inner): self.inner = inner
    def made(n): return type("Made", (), {"n": n})
    aten, two = torch.ops.aten, torch.tensor(2.0)
    CASES = {
        "slots": ([Slots(1), Slots(2)], lambda v: v.n),
        "nested": ([Holder(Slots(1)), Holder(Slots(2))], lambda v: v.inner.n),
        "bound": ([Kernel(1).go, Kernel(2).go], lambda v: v()),
        "builtin": ([[1].copy, [2].copy], lambda v: v()),
        "classes": ([made(1), made(2)], lambda v: v.n),
        "numpy": ([numpy.random.default_rng(s) for s in (1, 2)], lambda v: v.random()),
        "random": ([random.Random(s) for s in (1, 2)], lambda v: v.random()),
        "torch": ([torch.Generator().manual_seed(s) for s in (1, 2)], lambda v: v.initial_seed()),
        "aten": ([aten.add.Tensor, aten.add.Scalar], str),
        "packets": ([aten.exp, aten.sin], lambda v: v(two)),
        "strides": ([torch.ones(20, 20), torch.ones(20, 20).T], lambda v: v.stride()),
        "opaque": ([Holder(memoryview(b"a")), Holder(memoryview(b"b"))], lambda v: v.inner[0]),
    }
    parameters = {name: {"case": [name], "value": v, "n": [1, 2]} for name, (v, _) in CASES.items()}
    def run(case, value, n): return True, str(CASES[case][1](value))
"""


def test_values_that_look_alike_stay_apart_and_fresh(project):
    project.sweep("m", LOOKALIKES)
    project("run", "--workers", "1")
    seen = {}
    for each in project.json("query", "detail"):
        seen.setdefault(each["suite"], []).append(each["message"])
    assert len(seen) == 12
    assert {name: (len(found), len(set(found))) for name, found in seen.items()} == dict.fromkeys(
        seen, (4, 2)
    )


@pytest.mark.parametrize(
    ("axis", "cause"),
    [("[(n for n in [1]), (n for n in [2])]", "make a list"), ("{object(), object()}", "use a list")],
)
def test_values_that_cannot_be_kept_apart_are_refused(project, axis, cause):
    project.sweep("m", f"parameters = {{'s': {{'v': {axis}}}}}\ndef run(v): return True, ''")
    assert cause in project.error("run")


def test_a_repro_that_cannot_load_the_kernel_is_refused(project):
    project.write("kernels.py", "def gelu(x): return x * 0")
    project.sweep(
        "g", "from kernels import gelu as kernel\nparameters = {'s': {'op': ['gelu'], 'shape': [[8]]}}"
    )
    project("run", status=1)
    project.write("empty/other.py", "")
    assert "module g can't be loaded" in project.error("repro", "--sweeps", "empty", "-o", "test_bug.py")
    (project.root / "kernels.py").unlink()
    assert "No module named 'kernels'" in project.error("repro", "-o", "test_bug.py")
    assert not (project.root / "test_bug.py").exists()


def test_a_repro_overwrites_no_file_that_differs(project):
    project.sweep("m", FAILS)
    project("run", status=1)
    project("repro", "-o", "test_bug.py")
    project("repro", "-o", "test_bug.py")
    file = project.write("test_bug.py", "# my notes")
    assert "holds something else" in project.error("repro", "-o", "test_bug.py")
    assert file.read_text() == "# my notes"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "test-list:\n  eltwise-add: {}\n  eltwise-add: {}",
            "line 3, column 3: `eltwise-add` is given twice",
        ),
        ("test-list:\n  - eltwise-add:\n      shape: {}\n      shape: {}", "`shape` is given twice"),
        ("test-list:\n  - eltwise-add: {output-file: a, output_file: b}", "`output-file` is given twice"),
    ],
)
def test_a_repeated_yaml_key_is_an_error(project, text, cause):
    assert cause in project.error("run", "-i", project.write("sweep.yaml", text), "-o", "out")


def test_a_baseline_accepts_no_failure_of_code_that_its_run_did_not_have(project):
    def git(*words):
        subprocess.run(["git", *words], cwd=project.root, check=True, capture_output=True)

    project.write(".gitignore", "results/\n__pycache__/\n")
    project.sweep("m", USES_LIBRARY)
    library(project, ".", True)
    sound = commit(project.root)
    library(project, ".", False)
    broken = commit(project.root)
    project("run", status=1)
    git("checkout", sound)
    project("run")
    project("baseline")
    git("checkout", broken)
    project("run", status=1)
    project("diff", "baseline", status=1)
