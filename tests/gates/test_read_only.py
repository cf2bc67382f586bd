"""An install, a home folder and a store that can't be written."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from store.samples import result
from store.test_upgrade import restore_tables

import opsweep
from opsweep.store import open_store
from support import Project

# Root may write anywhere, except from a user namespace in which it is someone else.
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


class Unprivileged(Project):
    def python(self, *args, **options):
        names = ("OPSWEEP_", "NUMBA_", "XDG_CACHE")
        env = {name: value for name, value in os.environ.items() if not name.startswith(names)} | self.env
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [*AS_A_USER, sys.executable, *map(str, args)]
        return subprocess.Popen(command, cwd=self.root, env=env, text=True, **pipes | options)


@pytest.fixture
def user(tmp_path):
    yield Unprivileged(tmp_path)
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


def lock(folder):
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)


def test_a_read_only_install_and_home_give_the_same_verdicts(user):
    install = user.root / "install"
    shutil.copytree(
        Path(opsweep.__file__).parent, install / "opsweep", ignore=shutil.ignore_patterns("__pyc*")
    )
    lock(install)
    user.env |= {"PYTHONPATH": str(install), "HOME": str(install)}
    axes = {"op": ["exp"], "shape": [[32, 32]], "dtype": ["bfloat16", "bfloat8_b"]}
    user.sweep("m", f"import opsweep\nassert '/install/' in opsweep.__file__\nparameters = {{'s': {axes}}}")
    user("run", "--backend", "tensix", "--workers", 1)
    assert [each["status"] for each in user.json("query", "detail")] == ["PASS", "PASS"]
    assert not list(install.rglob("*.nbi"))


@pytest.mark.parametrize("state", ["closed", "open elsewhere", "of the first release"])
def test_a_store_in_a_read_only_folder_is_read_and_left_alone(user, state):
    file = user.root / "kept #1?/a.db"
    file.parent.mkdir()
    if state == "of the first release":
        file.touch()
        restore_tables(str(made := user.root / "old.db"))
        shutil.copy(made, file)
        expected = len(user.json("query", "detail", "--store", made, "--limit", 0))
    else:
        with open_store(file, create=True) as store:
            store.append([result(n) for n in range(3)])
        expected = 3
    with closing(sqlite3.connect(file)) as other:
        if state == "open elsewhere":
            other.execute("DELETE FROM result_rows WHERE data_seed = 0")
            other.commit()
            expected -= 1
        lock(file.parent)
        before = file.stat().st_mtime_ns
        assert len(user.json("query", "detail", "--store", file, "--limit", 0)) == expected > 0
        writes = "import sys, opsweep.store as s; t = s.open_store(sys.argv[1]); "
        writes += "t.put_run(__import__('opsweep.model').model.Run('new', 1.0))"
        assert "must be writable" in user.finish(user.python("-c", writes, file), status=1).stderr
        assert file.stat().st_mtime_ns == before


def test_a_store_that_changes_while_it_is_read_without_locks_is_an_error(user):
    file = user.root / "kept/a.db"
    open_store(file, create=True).close()
    lock(file.parent)
    code = (
        "import sys, opsweep.store as s; t = s.open_store(sys.argv[1]); print(flush=True); input(); t.runs()"
    )
    reader = user.python("-c", code, file)
    reader.stdout.readline()
    subprocess.run(["chmod", "-R", "u+w", file.parent], check=True)
    with open_store(file) as store:
        store.append([result()])
    reader.stdin.write("\n")
    assert "changed while it was read" in user.finish(reader, status=1).stderr
