import json
import os
import pty
import subprocess

import pytest

DRAWS = """
    import random
    parameters = {"s": {"n": list(range(12)), "shape": [[1, 2]]}}
    def run(n, shape, *, device):
        import numpy, torch
        shape.append(n)
        return True, f"drew {random.random()} {numpy.random.rand()} {torch.rand(1).item()} {shape}"
"""
VERDICTS = """
    import pathlib
    axes = {"how": ["right", "wrong", "raises", "nonsense", "memory", "skips", "ruled out"]}
    parameters = {"nightly": axes, "xfail": axes}
    def invalidate_vector(vector): return vector["how"] == "ruled out", "it makes no sense"
    def run(how, *, device):
        if pathlib.Path("fixed").exists(): return True, ""
        if how == "raises": raise ValueError("boom")
        if how == "memory": raise RuntimeError("Out of Memory: Not enough space to allocate 1 B L1 buffer")
        if how == "skips":
            import unittest
            raise unittest.SkipTest("not on this card")
        return "yes" if how == "nonsense" else [(how == "right", "0.99, 0.97"), 3_000_000]
"""
PLAIN = "parameters = {'s': {'n': list(range(%d))}}\ndef run(n, device): return True, ''"


def by(records, *keys):
    return {tuple(each.get(key, each["params"].get(key)) for key in keys): each for each in records}


def test_statuses_kinds_and_figures(project):
    project.sweep("m", VERDICTS)
    project.env["OPSWEEP_BACKEND"] = "tensix"  # which knows what running out of L1 looks like
    assert "opsweep triage" in project("run", status=2).stderr
    found = by(project.json("query", "detail"), "suite", "how")
    assert {key: (each["status"], each["kind"]) for key, each in found.items()} == {
        ("nightly", "right"): ("PASS", None),
        ("nightly", "wrong"): ("FAIL_ASSERT_EXCEPTION", "mismatch"),
        ("nightly", "raises"): ("FAIL_ASSERT_EXCEPTION", "exception"),
        ("nightly", "nonsense"): ("NOT_RUN", "module"),
        ("nightly", "memory"): ("FAIL_L1_OUT_OF_MEM", "exception"),
        ("nightly", "skips"): ("NOT_RUN", "unsupported"),
        ("nightly", "ruled out"): ("NOT_RUN", "invalid"),
        ("xfail", "right"): ("XPASS", None),
        ("xfail", "wrong"): ("XFAIL", "mismatch"),
        ("xfail", "raises"): ("XFAIL", "exception"),
        ("xfail", "nonsense"): ("NOT_RUN", "module"),
        ("xfail", "memory"): ("XFAIL", "exception"),
        ("xfail", "skips"): ("NOT_RUN", "unsupported"),
        ("xfail", "ruled out"): ("NOT_RUN", "invalid"),
    }
    wrong = found["nightly", "wrong"]
    assert (wrong["pcc"], wrong["e2e_ms"]) == (0.97, 3.0)
    assert [each["pcc"] for each in wrong["extra"]["outputs"]] == [0.99, 0.97]
    assert 'raise ValueError("boom")' in found["nightly", "raises"]["trace"]
    assert "run returned 'yes'" in found["nightly", "nonsense"]["message"]

    project.write("fixed", "")
    shards = [project.json("run", "--failed", "--shard", part) for part in ("1/2", "2/2")]
    assert sum(each["total"] for each in shards[1]) == 3 >= sum(each["total"] for each in shards[0])
    assert project.json("query", "failures") == []
    assert "no failure" in project.error("run", "--failed")


def test_data_depends_on_the_vector_and_the_seed_alone(project):
    project.sweep("m", DRAWS)

    def drawn(*args):
        project("run", *args)
        return {
            each["vector_id"]: each["message"] for each in project.json("query", "detail", "--run-id", "last")
        }

    whole = drawn("--workers", "2")
    assert len(set(whole.values())) == 12
    one = sorted(whole)[5]
    assert drawn("--vector-id", one[:10], "--in-process") == {one: whole[one]}
    assert not set(drawn("--seed", "1", "--workers", "1").values()) & set(whole.values())


def test_a_run_records_its_circumstances(project):
    project.sweep("m", PLAIN % 1)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    for words in (["init", "-q", "-b", "trunk"], ["add", "."], ["commit", "-qm", "x"]):
        subprocess.run([*git, *words], cwd=project.root, check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], cwd=project.root, text=True).strip()
    project("run", "--seed", "4", "--data-seed", "11079580", "--run-id", "night-1")
    (run,) = project.json("query", "runs")
    assert (run["run_id"], run["commit"], run["branch"], run["dirty"]) == ("night-1", commit, "trunk", False)
    assert (run["host"], run["backend"], run["device"], run["seed"]) == (
        os.uname().nodename,
        "torch",
        "cpu",
        4,
    )
    assert {"torch", "numpy", "opsweep", "python"} <= run["versions"].keys() and run["finished"]
    assert len(project.json("query", "detail", "--data-seed", "11079580")) == 1
    assert "--resume" in project.error("run", "--run-id", "night-1")


def test_workers_persist_run_in_parallel_and_share_the_cores(project):
    source = """
        import os, pathlib, time, torch
        parameters = {"s": {"n": list(range(8))}}
        def run(n, device):
            pathlib.Path(f"pid{os.getpid()}").touch()
            while len(list(pathlib.Path().glob("pid*"))) < 2: time.sleep(0.01)
            return torch.get_num_threads() == max(1, len(os.sched_getaffinity(0)) // 2), ""
    """
    project.sweep("m", source)
    project("run", "--workers", "2")
    assert len(list(project.root.glob("pid*"))) == 2


def test_a_worker_takes_no_more_threads_than_the_user_allows(project):
    source = """
        import torch
        parameters = {"s": {"n": [1]}}
        def run(n): return torch.get_num_threads() == 1, ""
    """
    project.sweep("m", source)
    project.env["OMP_NUM_THREADS"] = "1"
    assert "1 passed" in project("run", "--workers", "1").stderr


def test_a_fixture_supplies_the_device_and_is_closed(project):
    source = """
        import pathlib
        parameters = {"s": {"n": [1, 2, 3]}}
        def mesh_device_fixture():
            with open("log", "a") as log: log.write("open ")
            yield "mesh", "a name"
            with open("log", "a") as log: log.write("close")
        def run(n, device): return device == "mesh", ""
    """
    project.sweep("m", source)
    project("run", "--workers", "1")
    assert (project.root / "log").read_text() == "open close"


def test_repeat_tells_bad_data_from_flakiness(project):
    source = """
        import itertools, random
        parameters = {"s": {"how": ["data", "flaky"]}}
        calls = itertools.count()
        def run(how, device): return random.random() < 0.5 if how == "data" else next(calls) > 0, ""
    """
    project.sweep("m", source)
    assert project.json("run", "--repeat", "20", "--workers", "1", status=1)[0]["total"] == 40
    results = project.json("query", "detail")
    assert len({each["data_seed"] for each in results}) == 40
    reruns = {each["params"]["how"]: each["extra"]["reruns"] for each in results if "reruns" in each["extra"]}
    assert reruns == {"data": {"runs": 3, "failed": 3}, "flaky": {"runs": 3, "failed": 0}}


def test_in_process_stops_in_the_debugger(project):
    project.sweep(
        "m", "parameters = {'s': {'n': [7]}}\ndef run(n, device):\n    breakpoint()\n    return True, ''"
    )
    process = project.start("run", "--in-process", stdin=subprocess.PIPE)
    assert "(Pdb) 42" in process.communicate("p n * 6\nc\n", timeout=120)[0]
    assert process.returncode == 0


def test_a_terminal_gets_a_bar_with_the_time_left(project):
    project.sweep("m", PLAIN % 5)
    ours, theirs = pty.openpty()
    project.env["TERM"] = "xterm"
    project.finish(project.start("run", stderr=theirs))
    shown = os.read(ours, 100_000).decode()
    assert "5/5" in shown and "left" in shown


def test_shards_are_disjoint_complete_balanced_and_one_run(project):
    project.sweep("a", PLAIN % 50)
    project.sweep("b", PLAIN % 53)
    shards = [project.start("run", "--shard", f"{index}/4", "--workers", "1") for index in (1, 2, 3)]
    sizes = [int(project.finish(each).stderr.split(": ")[1].split()[0]) for each in shards]
    (run,) = project.json("query", "runs")
    assert set(sizes) <= {25, 26} and run["total"] == sum(sizes)
    assert f": {103 - sum(sizes)} vectors" in project("run", "--resume").stderr
    assert len({each["vector_id"] for each in project.json("query", "detail", "--all")}) == 103
    project("run", "--shard", "2/4")
    assert [each["total"] for each in project.json("query", "runs")] == [sizes[1], 103]
    assert "other options" in project.error("run", "--shard", "1/5", "--run-id", run["run_id"])


def test_pinned_vectors_replay_with_their_seed(project):
    project.sweep("m", "parameters = {'s': {'n': [1]}}\ndef run(n, device): return n == (2, 3), ''")
    line = json.dumps({"module": "m", "suite": "s", "params": {"n": {"$tuple": [2, 3]}}, "data_seed": 5})
    (project.root / "pinned.jsonl").write_bytes(f"\ufeff{line}\r\n\r\n{line.replace('5', '6')}".encode())
    project("run", "--vectors", "pinned.jsonl")
    assert sorted(each["data_seed"] for each in project.json("query", "detail")) == [5, 6]
    project.write("cut.jsonl", f"{line}\n{line[:30]}")
    assert "cut.jsonl, line 2, column" in project.error("run", "--vectors", "cut.jsonl")
    project.write("away.jsonl", line.replace('"m"', '"../m"'))
    assert "unknown module" in project.error("run", "--vectors", "away.jsonl")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--module-name", "eltwse"], "did you mean 'eltwise'"),
        (["--module-name", "exp"], "did you mean 'eltwise.exp'"),
        (["--module-name", ""], "it is empty"),
        (["--suite-name", "nighty"], "did you mean 'nightly'"),
        (["--vector-id", "0123456"], "unknown vector id"),
        (["--where", "hwo=right"], "did you mean 'how'"),
        (["--where", "how=other"], "nothing to run"),
        (["--where", "how=ruled out"], "nothing was run; invalid: it makes no sense"),
        (["--backend", "troch"], "did you mean 'torch'"),
        (["--shard", "0/2"], "from 1 to N"),
        (["--resume"], "no run to resume"),
        (["--sweeps", "nowhere"], "doesn't exist"),
    ],
    ids=str,
)
def test_a_selection_that_runs_nothing_is_an_error(project, args, cause):
    project.sweep("eltwise.exp", VERDICTS)
    assert cause in project.error("run", *args)
