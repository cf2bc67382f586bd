"""Runs whose store goes away, blocks, fills up or is shared."""

import logging
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager

import msgspec
import pytest
from store.samples import LATEST, SERVERS, result, same, total

from opsweep.errors import InfrastructureError
from opsweep.model import Run
from opsweep.runner import recorder as recording
from opsweep.runner.recorder import Recorder
from opsweep.store import Filter, open_store
from opsweep.store.spool import Outbox, deliver
from support import require, wait_for

GATED = """
import time
from pathlib import Path
TIMEOUT = 600
parameters = {"s": {"n": list(range(30))}}
def run(n, device):
    with open("ran", "a") as log:
        print(n, file=log)
    while n in (10, 20) and not Path(f"go-{n}").exists():
        time.sleep(0.02)
    return n != 25, "0.5"
"""
each_server = pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=SERVERS) for k in ("postgres", "elastic")]
)


@pytest.fixture
def outage(kind, request):
    @contextmanager
    def away():
        if kind == "postgres":
            server = request.getfixturevalue("postgres")
            server.stop()
            try:
                yield
            finally:
                server.start()
        else:
            gateway = request.getfixturevalue("gateway")
            gateway.intercept = lambda *_: None
            yield
            gateway.intercept = None

    return away


def start_gated(project, store, url, **options):
    """A run that has stored ten results, and waits."""
    project.sweep("m", GATED)
    process = project.start("run", "--store", url, "--workers", 1, "--format", "json", **options)
    wait_for(lambda: total(store) == 10 or process.poll() is not None, 300)
    return process


def spooled(store):
    return list(store.spool.glob("*/*"))


def assert_each_ran_once_and_is_stored_once(project, store):
    assert (project.root / "ran").read_text().split() == [str(n) for n in range(30)]
    assert same(each.params for each in store.results(Filter())) == same(f'{{"n":{n}}}' for n in range(30))
    assert total(store, LATEST) == 30
    assert [run.finished is not None for run in store.runs()] == [True]
    assert not list(store.spool.iterdir())


@each_server
def test_a_run_ends_without_its_store_and_the_next_command_delivers(project, url, store, outage):
    process = start_gated(project, store, url)
    with outage():
        project.write("go-10", "")
        project.write("go-20", "")
        done = project.finish(process, status=3)
    assert "29 passed, 1 failed" in done.stderr and '"total": 30' in done.stdout
    assert f"results wait in {store.spool}" in done.stderr and "next: opsweep sync --store" in done.stderr
    assert total(store) == 10
    # The outage may cut off the reply to a write that the store took, which is then spooled too.
    delivered = re.search(r"delivered (\d+) spooled results", project("query", "--store", url).stderr)
    assert 20 <= int(delivered[1]) <= 30
    assert_each_ran_once_and_is_stored_once(project, store)


@each_server
def test_a_run_catches_up_when_its_store_is_back(project, url, store, outage):
    log = project.root / "log"
    with log.open("w") as stderr:
        process = start_gated(project, store, url, stderr=stderr)
    with outage():
        project.write("go-10", "")
        wait_for(lambda: "its results are spooled" in log.read_text())
    wait_for(lambda: total(store) == 20)
    project.write("go-20", "")
    project.finish(process, status=1)
    assert_each_ran_once_and_is_stored_once(project, store)


@pytest.mark.parametrize("kind", ["sqlite"])
def test_a_kill_while_the_store_is_locked_loses_nothing(project, url, store):
    def waiting():
        parcels = [file.read_bytes() for file in store.spool.glob("*/*.msgpack")]
        return sum(len(msgspec.msgpack.decode(each)["results"]) for each in parcels)

    process = start_gated(project, store, url)
    with closing(sqlite3.connect(url)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        project.write("go-10", "")
        wait_for(lambda: waiting() >= 10)
        process.kill()
        process.communicate()
    moved = shutil.move(store.spool, project.root / "artifact")
    assert project.json("sync", "--store", url, "--spool", moved)[0]["delivered"] >= 10
    assert total(store) == 20
    project.write("go-20", "")
    project("run", "--store", url, "--resume", status=1)
    assert total(store) == 30
    assert max(Counter((project.root / "ran").read_text().split()[:20]).values()) == 1


def test_a_delivery_that_is_cut_short_doubles_nothing(store, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    given = [result(n) for n in range(4)]
    with closing(Outbox.new(store.spool)) as outbox:
        outbox.put(given[:2], [])
        outbox.put(given[2:], [Run("r1", 1.0, 2.0)])
        assert deliver(store, store.spool) == 0, "the run that owns the folder is still alive"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "join_run", interrupt)
        deliver(store, store.spool)
    assert total(store) == 4
    assert [deliver(store, store.spool) for _ in range(2)] == [4, 0]
    assert same(store.results(Filter())) == same(given)
    assert store.runs() == [Run("r1", 1.0, 2.0)]


@pytest.mark.parametrize("kind", ["sqlite"])
def test_a_damaged_or_newer_spool_file_is_kept_and_stops_no_command(url, store, caplog):
    with closing(Outbox.new(store.spool)) as outbox:
        for n in range(3):
            outbox.put([result(n)], [])
        first = outbox.waiting()[0]
    first.write_bytes(first.read_bytes()[:20])
    with caplog.at_level(logging.WARNING):
        open_store(url).close()
        first.write_bytes(msgspec.msgpack.encode({"version": 99}))
        open_store(url).close()
    assert "is damaged" in caplog.text and "written by a newer opsweep" in caplog.text
    assert total(store) == 2
    assert sorted(file.suffix for file in spooled(store)) == [".damaged", ".msgpack"]


@pytest.mark.parametrize("kind", ["sqlite"])
def test_the_end_of_a_run_does_not_wait_for_ever(store, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(recording, "PATIENCE", 0.2)
    monkeypatch.setattr(store, "append", lambda _: released.wait())
    with closing(Recorder(store)) as recorder:
        for start in range(0, 50_000, 1000):
            recorder.add([result(n) for n in range(start, start + 1000)])
    assert "doesn't answer" in recorder.undelivered
    assert [each.results for each in recorder.counts("r1")] == [50_000]
    released.set()


@pytest.mark.parametrize("kind", ["sqlite"])
def test_without_a_spool_results_go_straight_to_the_store(store, monkeypatch):
    def away(_):
        raise InfrastructureError("it is away")

    store.spool.write_text("in the way")
    with closing(Recorder(store)) as recorder:
        recorder.add([result()])
    assert (total(store), recorder.undelivered) == (1, "")
    monkeypatch.setattr(store, "append", away)
    with pytest.raises(InfrastructureError, match="--resume"), closing(Recorder(store)) as recorder:
        recorder.add([result(1)])


def test_a_full_disk_stops_a_run_that_can_then_be_resumed(project):
    own_mounts = ["unshare", "--user", "--map-root-user", "--mount"]
    require(shutil.which("unshare") and not subprocess.run([*own_mounts, "true"]).returncode, "unshare")
    project.sweep(
        "m",
        """
        parameters = {"s": {"n": list(range(8000))}}
        def run(n, device):
            return True, "x" * 1000
        """,
    )
    script = """
        mkdir disk && mount -t tmpfs -o size=3m small disk || exit
        "$0" -m opsweep run --store disk/a.db 2>full.log; echo $?
        mount -o remount,size=100m disk
        "$0" -m opsweep run --store disk/a.db --resume >&2; echo $?
        cp -r disk kept
    """
    done = subprocess.run(
        [*own_mounts, "sh", "-c", script, sys.executable], cwd=project.root, capture_output=True, text=True
    )
    log = (project.root / "full.log").read_text()
    assert done.stdout.split() == ["3", "0"], log + done.stderr
    assert "disk is full" in log and "Traceback" not in log
    with closing(sqlite3.connect(project.root / "kept/a.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        counted = "SELECT count(*), count(DISTINCT vector_id), count(DISTINCT run_id) FROM results"
        assert database.execute(counted).fetchall() == [(8000, 8000, 1)]


def test_eight_runners_and_a_generator_share_a_new_store(project, url):
    source = 'parameters = {{"s": {{"n": list(range({}))}}}}\ndef run(n, device):\n    return True, ""'
    project.sweep("shared", source.format(200))
    project.sweep("other", source.format(200 if url.startswith("http") else 25_000))
    runner = ("run", "--store", url, "--module-name", "shared", "--workers", 1)
    processes = [project.start(*runner) for _ in range(8)] + [project.start("generate", "--store", url)]
    for process in processes:
        assert "warning" not in project.finish(process).stderr
    with open_store(url) as store:
        assert Counter(Counter(each.run_id for each in store.results(Filter())).values()) == {200: 8}
        newest = {each.vector_id: each for each in sorted(store.results(Filter()), key=lambda r: r.time)}
        assert same(store.results(LATEST)) == same(newest.values())
        assert [run.finished is not None for run in store.runs()] == [True] * 8
        suites = store.suites()
        assert sorted((each.module, each.archived) for each in suites) == [
            ("other", False),
            ("shared", False),
        ]
        assert [len({v.id for v in store.vectors(each)}) for each in suites] == [each.size for each in suites]
