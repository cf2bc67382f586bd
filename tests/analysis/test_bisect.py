"""`opsweep bisect` on real repositories."""

import subprocess

import pytest

SWEEP = """
    from kern import f
    parameters = {"nightly": {"n": [3]}}
    def run(n):
        return f(n) == n, "wrong"
"""
GOOD, BAD = "def f(n): return n", "def f(n): return 0"


def git(folder, *words):
    command = ["git", "-c", "user.name=u", "-c", "user.email=u@example.com", *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def history(folder, file, *texts):
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q")
    commits = []
    for at, text in enumerate(texts):
        (folder / file).write_text(f"{text}\n# {at}\n")
        git(folder, "add", file)
        git(folder, "commit", "-qm", f"step {at}")
        commits.append(git(folder, "rev-parse", "HEAD"))
    return commits


def test_it_finds_the_commit_and_changes_nothing(project):
    commits = history(project.root, "kern.py", GOOD, GOOD, GOOD, BAD, BAD, "syntax error", BAD, BAD)
    project.sweep("m", SWEEP)  # which no commit has
    project("run", status=1)
    project.write("kern.py", "def f(n): return -1  # unsaved work")

    def state():
        listed = git(project.root, "status", "--porcelain", "--branch"), git(project.root, "reflog")
        return listed, (project.root / "kern.py").read_text(), project.json("query", "runs")

    before = state()
    found = project.json("bisect")
    assert found["first_bad_commit"] == commits[3]
    assert found["suspects"] == [{"commit": commits[3], "subject": "step 3"}]
    assert {each["commit"]: each["state"] for each in found["tried"]}[commits[5]] == "skipped"
    assert state() == before


@pytest.mark.parametrize("hidden", ["broken", "def f(n): raise KeyError(n)"])
def test_commits_that_dont_build_or_fail_otherwise_are_suspects(project, hidden):
    commits = history(project.root, "kern.in", GOOD, hidden, BAD)
    project.sweep("m", SWEEP)
    project.write("kern.py", BAD)
    project("run", status=1)
    assert "--build" in project.error("bisect")
    build = "! grep -q broken kern.in && cp kern.in kern.py"
    found = project.json("bisect", "--good", "HEAD~2", "--build", build, status=1)
    assert found["first_bad_commit"] is None
    assert [each["commit"] for each in found["suspects"]] == [commits[2], commits[1]]


def test_a_library_in_another_repository(project, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    commits = history(library, "python/kern.py", GOOD, BAD, BAD)
    history(project.root, "notes.txt", "first", "second")
    project.env["PYTHONPATH"] = str(library / "python")
    project.sweep("m", SWEEP)
    project("run", status=1)
    assert "--repo" in project.error("bisect")
    assert f"{commits[1][:10]} step 1" in project("bisect", "--repo", library).stdout


def test_ends_that_are_not_what_they_are_called_are_refused(project):
    history(project.root, "kern.py", GOOD, BAD, BAD)
    project.sweep("m", SWEEP)
    project("run", status=1)
    assert "it passes" in project.error("bisect", "--bad", "HEAD~2")
    assert "doesn't pass at --good" in project.error("bisect", "--good", "HEAD~1")
    assert "ancestor" in project.error("bisect", "--good", "HEAD", "--bad", "HEAD~1")
    assert "no commit '--all'" in project.error("bisect", "--good=--all")
