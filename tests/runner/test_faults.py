import random
import signal
import sqlite3
import time
from contextlib import closing, suppress

import psutil
import pytest

from opsweep.store import Filter, NoStore, open_store
from support import wait_for

DEATHS = """
    import ctypes, os, signal, subprocess, sys, time
    TIMEOUT = 4
    FAULTS = {
        100: lambda: ctypes.string_at(0),
        101: os.abort,
        700: lambda: sys.exit(0),
        701: lambda: os._exit(0),
        1500: lambda: os.kill(os.getpid(), signal.SIGKILL),
        1900: lambda: (signal.signal(signal.SIGTERM, signal.SIG_IGN), time.sleep(600)),
    }
    parameters = {"s": {"n": list(range(2000))}}
    def run(n, device):
        print(f"at vector {n}.", file=sys.stderr)
        FAULTS.get(n, int)()
        return True, ""
"""
STEADY = """
    import os, time
    parameters = {"s": {"n": list(range(%d))}}
    def run(n, device):
        time.sleep(%g)
        with open("done", "a") as log: log.write(f"{n} {time.time()}\\n")
        return True, ""
"""
STRAYS = """
    import os, pathlib, subprocess, time
    parameters = {"s": {"n": [0, 1, 2, 3]}}
    def run(n, device):
        subprocess.Popen(["sleep", "600"], start_new_session=bool(n % 2))
        if n > 1 and not pathlib.Path("go on").exists():
            pathlib.Path(f"stuck{n}").touch()
            time.sleep(600)
        return True, ""
"""


def stored(project):
    with suppress(NoStore), open_store(project.root / "results/opsweep.db") as store:
        return list(store.results(Filter()))
    return []


def processes_in(project):
    everyone = psutil.process_iter(["cwd", "status"])
    return [
        each for each in everyone if each.info["cwd"] == str(project.root) and each.info["status"] != "zombie"
    ]


def test_a_death_is_charged_to_exactly_its_vector(project):
    project.sweep("m", DEATHS)
    (summary,) = project.json("run", "--workers", "2", status=1)
    assert (summary["total"], summary["passed"]) == (2000, 1994)
    failures = {each["params"]["n"]: each for each in project.json("query", "failures")}
    causes = {
        100: "SIGSEGV",
        101: "SIGABRT",
        700: "exit(0)",
        701: "status 0",
        1500: "SIGKILL",
        1900: "after 4 s",
    }
    assert failures.keys() == causes.keys()
    for n, failure in failures.items():
        assert failure["status"] == "FAIL_CRASH_HANG" and causes[n] in failure["message"]
        assert failure["kind"] == ("timeout" if n == 1900 else "crash")
        assert n == 700 or (
            f"at vector {n}." in failure["trace"] and failure["trace"].count("at vector") == 1
        )
    assert all("m.py" in failures[n]["trace"] for n in (100, 101, 700, 1900))


def test_skip_on_timeout_leaves_the_rest_of_the_suite_for_resume(project):
    source = """
        import time
        parameters = {"a": {"n": [0, 1, 2, 3]}, "b": {"n": [5]}}
        def run(n, device): return time.sleep(600 * (n == 1)) or True, ""
    """
    project.sweep("m", source)
    project("run", "--workers", "1", "--timeout", "1.5", "--skip-on-timeout", status=3)
    assert [each.kind for each in stored(project)] == [
        None,
        "timeout",
        "infrastructure",
        "infrastructure",
        None,
    ]
    project("run", "--resume", status=1)
    assert [each.kind for each in stored(project)] == [None, "timeout", None, None, None]


def test_a_device_that_will_not_open_is_not_the_ops_fault(project):
    source = """
        import os
        parameters = {"s": {"n": [1, 2, 3]}}
        def mesh_device_fixture():
            if not os.path.exists("repaired"): %s
            yield None, "card"
        def run(n, device): return True, ""
    """
    project.sweep("raises", source % "raise RuntimeError('no card')")
    project.sweep("segfaults", source % "os.abort()")
    assert "6 could not be run" in project.error("run", status=3)
    assert all(
        ("no card" if each.module == "raises" else "SIGABRT") in each.message for each in stored(project)
    )
    assert [(each.status, each.kind) for each in stored(project)] == [("NOT_RUN", "infrastructure")] * 6
    project.write("repaired", "")
    project("run", "--resume")
    assert [each.status for each in stored(project)] == ["PASS"] * 6


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name
)
def test_stopping_the_controller_leaves_no_process_and_resume_finishes(project, number):
    project.sweep("m", STRAYS)
    # A shell has its background jobs, and so perhaps this test, ignore SIGINT.
    process = project.start(
        "run", "--workers", "2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_for(lambda: list(project.root.glob("stuck*")) and len(stored(project)) == 2)
    process.send_signal(number)
    ended = project.finish(process, -9 if number == signal.SIGKILL else 130)
    assert number == signal.SIGKILL or "opsweep run --resume" in ended.stderr
    wait_for(lambda: not processes_in(project), 20)
    project.write("go on", "")
    assert ": 2 vectors" in project("run", "--resume").stderr
    assert len(stored(project)) == 4 and not processes_in(project)


def test_a_kill_costs_at_most_a_second_of_results(project):
    project.sweep("m", STEADY % (100_000, 0.002))
    process = project.start("run")
    wait_for(lambda: len(stored(project)) > 1000)
    killed = time.time()
    process.kill()
    project.finish(process, -9)
    done = [line.split() for line in (project.root / "done").read_text().splitlines()[:-1]]
    kept = {each.params for each in stored(project)}
    assert all(f'{{"n":{n}}}' in kept for n, at in done if float(at) < killed - 1)


def test_fifty_kills_at_random_moments_lose_and_double_nothing(project):
    project.sweep("m", STEADY % (12_000, 0.001))
    moments, counts = random.Random(0), [0]
    for _ in range(50):
        (project.root / "done").unlink(missing_ok=True)
        process = project.start("run", "--module-name", "m", "--resume", "--workers", "1")
        # Half fall in start-up and generation, and half among the results.
        if moments.random() < 0.5:
            wait_for(lambda process=process: (project.root / "done").exists() or process.poll() is not None)
        time.sleep(moments.uniform(0, 0.45))
        process.kill()
        project.finish(process, None)
        counts.append(len(stored(project)))
    assert counts == sorted(counts) and len(set(counts)) > 3 and counts[-1] < 12_000
    project("run", "--module-name", "m", "--resume", "--workers", "8")
    results = stored(project)
    assert len(results) == len({each.vector_id for each in results}) == 12_000
    assert {(each.run_id, each.status) for each in results} == {(results[0].run_id, "PASS")}
    with closing(sqlite3.connect(project.root / "results/opsweep.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM vectors").fetchall() == [(12_000,)]
    wait_for(lambda: not processes_in(project), 20)


def test_floods_of_output_and_odd_messages_do_no_harm(project):
    source = r"""
        import os, sys
        TIMEOUT = 300
        parameters = {"s": {"how": ["flood", "nul", "long", "mute", "quiet"]}}
        def run(how, device):
            if how == "flood":
                for _ in range(1024): sys.stdout.write("x" * 2**20)
                print("the last words")
                os._exit(1)
            if how == "mute": sys.stdout.close(), sys.stderr.close()
            return how in ("mute", "quiet"), {"nul": "a\0b\ud800\x1b[2J", "long": "y" * 10**8}.get(how, "")
    """
    project.sweep("m", source)
    assert len(project("run", "--workers", "1", status=1).stderr) < 1000
    flood, nul, long, mute, quiet = stored(project)
    assert flood.trace.endswith("the last words\n") and len(flood.trace) < 20_000
    assert nul.message.startswith(r"a\x00b\ud800") and len(long.message) < 5000
    assert mute.status == quiet.status == "PASS"
    assert "\x1b" not in project("query", "failures").stdout


def test_a_worker_that_leaks_is_replaced_and_no_vector_is_blamed(project):
    source = """
        import os, time
        parameters = {"s": {"n": [0]}}
        leaked = []
        def run(n, device):
            leaked.append(b"x" * 600 * 2**20)
            time.sleep(0.25)
            return len(leaked) == 1, str(os.getpid())
    """
    project.sweep("m", source)
    script = """
        from opsweep.isolation import Template
        from opsweep.model import Task, Vector
        from opsweep.modules import find_folder
        from opsweep.runner import Replayer
        with Template() as template:
            replayer = Replayer(template, find_folder(), "m", workers=4096)  # each may then grow by 512 MB
            for repeat in range(3):
                print(replayer.run([Task(Vector("0", "m", "s", '{"n":0}'), 0, repeat)])[0].status)
    """
    assert project.finish(project.python(project.write("leak.py", script))).stdout.split() == ["PASS"] * 3
