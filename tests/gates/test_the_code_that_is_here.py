"""Branches, uncommitted edits and other seeds neither clear a failure of this code nor add one to it."""

import subprocess

import pytest
from msgspec.structs import replace

from opsweep.store import open_store
from support import Project

SWEEP = """
    import kernels

    parameters = {"s": {"n": [1, 2, 3]}}

    def run(n):
        return kernels.works(n), "wrong"
"""
SOUND, BROKEN = "def works(n): return True", "def works(n): return n != 3"
UNLUCKY = "import random\ndef works(n): return n != 3 or random.random() != random.Random(7).random()"
UNSUPPORTED = "import opsweep\ndef works(n):\n    if n == 3: raise opsweep.Unsupported('no')\n    return True"


def git(project, *words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
    subprocess.run(command, cwd=project.root, check=True, capture_output=True)


def commit(project, kernels=None, *options):
    if kernels:
        project.write("kernels.py", kernels)
    git(project, "add", "--all")
    git(project, "commit", "--allow-empty", "-m", "more", *options)


@pytest.fixture
def project(project):
    project.env["OPSWEEP_WORKERS"] = "1"
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    project.write(".gitignore", "*.db*\n")
    project.sweep("m", SWEEP)
    git(project, "init", "--initial-branch=main")
    commit(project, SOUND)
    project("run")
    project("baseline")
    commit(project)
    return project


def failing(project):
    return [each["params"]["n"] for each in project.json("query", "failures")]


def gate(project, *words):
    done = project("diff", "baseline", *words, "--format", "csv", status=None)
    changes = {line.partition(",")[0] for line in done.stdout.splitlines()[1:]}
    assert done.returncode == bool(changes - {"fixed", "added"}), done.stderr
    return changes


def junit(project):
    return project("report", "--format", "junit", "-o", "-").stdout


def test_a_pass_on_a_sibling_branch_clears_nothing_even_once_it_is_merged(project):
    git(project, "branch", "sibling")
    commit(project, BROKEN)
    project("run", status=1)
    git(project, "checkout", "sibling")
    project.write("other.py", "")
    commit(project)
    project("run")
    assert failing(project) == [] and gate(project) == set()
    git(project, "checkout", "main")
    assert failing(project) == [3] and gate(project, "HEAD") == {"newly_failing"}
    assert any(each["first_bad_run"] for each in project.json("query", "history"))
    git(project, "merge", "sibling", "-m", "merge")
    assert failing(project) == [3] and "<failure" in junit(project)


def test_a_fix_on_a_branch_clears_a_failure_where_it_is_merged(project):
    commit(project, BROKEN)
    project("run", status=1)
    git(project, "checkout", "-b", "fix")
    commit(project, SOUND)
    project("run")
    git(project, "checkout", "main")
    assert failing(project) == [3]
    git(project, "merge", "fix")
    assert failing(project) == [] and gate(project) == set()
    assert [(each["passed"], each["total"]) for each in project.json("query", "summary")] == [(3, 3)]


@pytest.mark.parametrize(
    ("name", "text"),
    [("kernels.py", SOUND), ("sweeps/m.py", SWEEP.replace(", 3]", "]"))],
    ids=["fix", "drop"],
)
def test_an_uncommitted_edit_clears_a_failure_only_while_it_is_there(project, name, text):
    commit(project, BROKEN)
    project("run", status=1)
    project.write(name, text)
    project("run")
    assert failing(project) == []
    git(project, "stash")
    assert failing(project) == [3] and gate(project, "HEAD") == {"newly_failing"}
    assert any(each["first_bad_run"] for each in project.json("query", "history"))
    git(project, "stash", "pop")
    commit(project)
    assert failing(project) == []


def test_a_new_edit_does_not_bring_back_the_passes_of_a_discarded_one(project):
    commit(project, BROKEN)
    project("run", status=1)
    project.write("kernels.py", SOUND)
    project("run")
    git(project, "checkout", "kernels.py")
    project("run", "--where", "n=1")
    project.write("kernels.py", BROKEN + "  # more")
    assert failing(project) == [3]


def test_a_pass_without_the_edits_does_not_clear_their_failure(project):
    project.write("kernels.py", BROKEN)
    project("run", status=1)
    git(project, "stash")
    project("run", "--failed")
    assert failing(project) == []
    git(project, "stash", "pop")
    assert failing(project) == [3]


@pytest.mark.parametrize("leave", [["checkout", "main"], ["reset", "--hard", "HEAD~"]], ids=" ".join)
def test_a_failure_of_a_commit_that_is_not_ours_leaves_us_green(project, leave):
    git(project, "checkout", "-b", "feature")
    commit(project, UNLUCKY)
    project("run", "--data-seed", "7", status=1)
    git(project, *leave)
    project("run")
    assert failing(project) == [] and gate(project) == set()
    assert "✅ opsweep: No failure in 3" in project("report", "--format", "markdown", "-o", "-").stdout


def test_a_failure_outlives_an_amended_commit_and_a_shallow_clone(project, tmp_path_factory):
    project.env |= {
        "OPSWEEP_STORE": str(project.root / "results/opsweep.db"),
        "OPSWEEP_PROJECT": project.root.name,
    }
    commit(project, UNLUCKY)
    project("run", "--data-seed", "7", status=1)
    commit(project, UNLUCKY + "\n# more", "--amend")
    project("run")
    assert failing(project) == [3]
    git(project, "clone", "--depth=1", project.root.as_uri(), clone := tmp_path_factory.mktemp("clone"))
    project.root = clone
    assert failing(project) == [3] and gate(project) == {"newly_failing"}


@pytest.mark.parametrize("change", ["commit", "edit", "data", "new module", "no git"])
def test_the_last_run_does_not_answer_for_other_code(project, change):
    project.write("README.md", "Words are no code.")
    commit(project)
    assert gate(project) == set()
    if change == "no git":
        (project.root / ".git").rename(project.root / "away")
        project("run")
    name = {"data": "table.txt", "new module": "sweeps/n.py"}.get(change, "kernels.py")
    project.write(name, SWEEP if change == "new module" else BROKEN)
    if change in ("commit", "data"):
        commit(project)
    assert gate(project) == {"incomplete"} and "tested other code" in junit(project)
    assert gate(project, "last~0") == set()


@pytest.mark.parametrize("branch", ["main", "trunk"])
def test_a_run_of_sweeps_from_another_repository_hides_nothing(project, tmp_path_factory, branch):
    other = Project(tmp_path_factory.mktemp("other"))
    other.sweep("theirs", "parameters = {'s': {'n': [9]}}\ndef run(n): return False, ''")
    git(other, "init", f"--initial-branch={branch}")
    commit(project, BROKEN)
    project("run", status=1)
    commit(other)
    for words in (["--sweeps", other.root / "sweeps"], []):
        project("run", *words, status=1)
        assert sorted(failing(project)) == [3, 9]


def test_a_subfolder_has_the_projects_store_and_baseline(project):
    root, project.root = project.root, project.write("sub/file", "").parent
    assert gate(project) == set()
    (root / "kernels.py").write_text(BROKEN)
    project("run", status=1)
    project.root = root
    assert gate(project) == {"newly_failing"}


def test_a_failure_of_other_code_is_not_accepted_unseen(project):
    commit(project, UNLUCKY)
    project("run", "--data-seed", "7", status=1)
    project("run")
    assert "1 fail" in project("baseline").stderr and gate(project) == set()
    commit(project, SOUND)
    project("run")
    assert "not accepted: 1" in project("baseline").stderr
    assert gate(project) == {"newly_failing"}
    project("run", "--failed")
    project("run")
    assert gate(project) == set()
    commit(project, BROKEN)
    project("run", status=1)
    assert gate(project) == {"newly_failing"}


@pytest.mark.parametrize("how", ["invalid", "unsupported"])
def test_a_failing_vector_that_no_longer_runs_can_be_accepted(project, how):
    commit(project, BROKEN)
    project("run", status=1)
    if how == "invalid":
        project.sweep("m", SWEEP + "    def invalidate_vector(vector): return vector['n'] == 3, 'no'")
    else:
        project.write("kernels.py", UNSUPPORTED)
    project("run")
    assert gate(project) == {"stopped_running"}
    project("baseline")
    assert gate(project) == set()
    assert failing(project) == ([] if how == "invalid" else [3])


def test_each_backend_of_the_baseline_needs_a_run_of_this_code(project):
    project("run", "--backend", "tensix")
    project("baseline")
    assert gate(project) == set()
    commit(project, SOUND + "\n# more")
    project("run")
    assert gate(project) == {"missing"} and gate(project, "--backend", "torch") == set()
    assert "✅" not in project("report", "--format", "markdown", "-o", "-").stdout
    commit(project, BROKEN)
    project("run", "--backend", "tensix", status=1)
    project("run", status=1)
    assert {each["backend"] for each in project.json("diff", "baseline", status=1)} == {"torch", "tensix"}


@pytest.mark.parametrize("take", [["merge", "--squash"], ["cherry-pick", "--no-commit"]], ids=" ".join)
def test_a_failure_comes_with_its_change_into_another_history(project, take):
    padding = "\n" * 9
    commit(project, f"{padding}{SOUND}\n")
    git(project, "checkout", "-b", "feature")
    commit(project, f"{padding}{UNLUCKY}\n")
    project("run", "--data-seed", "7", status=1)
    git(project, "checkout", "main")
    commit(project, f"# the same file has moved on\n{padding}{SOUND}\n")
    assert failing(project) == []
    git(project, *take, "feature")
    commit(project)
    git(project, "branch", "-D", "feature")
    project("run")
    assert failing(project) == [3] and gate(project) == {"newly_failing"}
    commit(project, SOUND)
    project("run", "--failed")
    assert failing(project) == []


def test_a_failure_comes_back_when_its_fix_is_reverted(project):
    commit(project, UNLUCKY)
    project("run", "--data-seed", "7", status=1)
    commit(project, SOUND)
    project("run", "--failed")
    assert failing(project) == []
    git(project, "revert", "--no-edit", "HEAD")
    project("run")
    assert failing(project) == [3] and gate(project) == {"newly_failing"}


def test_detached_checkouts_of_two_branches_are_two_histories(project):
    git(project, "checkout", "-b", "feature")
    commit(project, BROKEN)
    git(project, "checkout", "--detach")
    project("run", status=1)
    git(project, "checkout", "main")
    commit(project, SOUND + "\n# more")
    project.write("other.py", "")
    commit(project)
    git(project, "checkout", "--detach")
    project("run")
    git(project, "checkout", "feature")
    project.write("more.py", "")
    commit(project)
    assert failing(project) == [3]


def test_last_passes_over_a_newer_run_of_another_branch(project):
    git(project, "checkout", "-b", "feature")
    commit(project, BROKEN)
    project("run", status=1)
    git(project, "checkout", "main")
    assert gate(project) == gate(project, "--backend", "torch") == set()
    assert "<error" not in junit(project) and "0 fail" in project("baseline").stderr
    git(project, "checkout", "feature")
    assert gate(project) == {"newly_failing"}


def test_a_last_run_of_other_code_is_accepted_only_by_name(project):
    commit(project, BROKEN)
    project("run", "--run-id", "before", status=1)
    commit(project, SOUND + "\n# fixed")
    assert "tested other code" in project("baseline", status=2).stderr
    assert "1 fail" in project("baseline", "before").stderr


def test_a_run_that_recorded_only_its_commit_does_not_answer_for_other_code(project):
    with open_store(str(project.root / "results/opsweep.db")) as store:
        (run,) = store.runs()
        store.put_run(replace(run, tree="", edits={}, sources={}, commit_order={}, fingerprints={}))
    assert gate(project) == set()
    project.write("kernels.py", BROKEN)
    assert gate(project) == {"incomplete"}
    commit(project)
    assert gate(project) == {"incomplete"}


@pytest.mark.parametrize("copy", [["clone", "."], ["worktree", "add"]], ids=" ".join)
def test_a_module_that_is_deleted_in_another_checkout_leaves_the_views(project, tmp_path_factory, copy):
    project.env["OPSWEEP_STORE"] = str(project.root / "results/opsweep.db")
    sweep = "parameters = {'s': {'n': [%d]}}\ndef run(n): return False, ''"
    project.sweep("doomed", sweep % 8)
    project.write("part/sweeps/kept.py", sweep % 9)
    commit(project)
    project("run", status=1)
    root, project.root = project.root, project.root / "part"
    project("run", status=1)
    project.root = root
    git(project, *copy, other := tmp_path_factory.mktemp("job"))
    project.root = other
    git(project, "rm", "sweeps/doomed.py")
    commit(project)
    project("run")
    assert failing(project) == [9]


def test_source_in_a_results_folder_is_code_and_a_report_is_not(project):
    project("report", "--format", "junit")
    commit(project)
    assert gate(project) == set()
    project.write("lib/results/table.py", "")
    commit(project)
    assert gate(project) == {"incomplete"}


def test_junit_shows_no_pass_of_other_code(project):
    commit(project, BROKEN)
    project("run", "--where", "n=1")
    text = junit(project)
    assert text.count("which tested other code") == 2 and 'errors="0" skipped="2"' in text
    assert gate(project) == {"missing"} and "m: 2 vector(s) without a result" in text
    assert "<error" not in project("report", "--no-baseline", "--format", "junit", "-o", "-").stdout


def test_a_bare_diff_passes_over_the_run_of_another_branch(project):
    for branch in ("one", "two"):
        git(project, "checkout", "-b", branch, "main")
        commit(project, f"{BROKEN}  # {branch}")
        project("run", status=1)
    assert [each["change"] for each in project.json("diff", status=1)] == ["newly_failing"]


def test_a_commit_without_a_run_has_those_of_the_same_code(project):
    project.write("README.md", "Words are no code.")
    commit(project)
    git(project, "checkout", "-b", "feature")
    commit(project, SOUND + "  # untested")
    commit(project, BROKEN)
    project("run", status=1)
    assert [each["change"] for each in project.json("diff", "main", status=1)] == ["newly_failing"]
    assert "no run" in project("diff", "HEAD~", status=2).stderr


def test_a_failure_outlives_a_renamed_branch_and_an_amended_commit(project):
    git(project, "checkout", "-b", "feature")
    commit(project, BROKEN)
    project("run", status=1)
    git(project, "branch", "-m", "renamed")
    commit(project, BROKEN + "\n# more", "--amend")
    assert failing(project) == [3]
    commit(project, SOUND)
    project("run")
    assert failing(project) == []


@pytest.fixture
def library(project, tmp_path_factory):
    """The kernels, in a repository of their own."""
    library = Project(tmp_path_factory.mktemp("library"))
    git(library, "init", "--initial-branch=main")
    library.write("kernel.cu", "// native")
    commit(library, SOUND)
    git(project, "rm", "kernels.py")
    commit(project)
    project.env["PYTHONPATH"] = str(library.root)
    return library


def test_an_edit_of_a_library_clears_a_failure_only_while_it_is_there(project, library):
    commit(library, BROKEN)
    project("run", status=1)
    library.write("kernels.py", SOUND)
    project("run")
    assert failing(project) == [] and gate(project) == set()
    git(library, "stash")
    assert failing(project) == [3] and "<failure" in junit(project)
    git(library, "stash", "pop")
    commit(library)
    assert failing(project) == [] and gate(project) == set()
    library.write("kernel.cu", "// edited")
    assert gate(project) == {"incomplete"}


def test_a_failure_on_a_branch_of_a_library_stays_on_that_branch(project, library):
    git(library, "checkout", "-b", "feature")
    commit(library, BROKEN)
    project("run", status=1)
    git(library, "checkout", "main")
    project("run")
    assert failing(project) == [] and gate(project) == set()
    git(library, "merge", "feature")
    assert failing(project) == [3]
