"""Random histories of a real project, checked after each step against a small model of what is true."""

import os
import subprocess
from contextlib import suppress
from itertools import count
from random import Random
from typing import NamedTuple

import pytest

import opsweep
from opsweep.errors import InputError
from opsweep.isolation import Template
from opsweep.model import Selection
from opsweep.runner import Request, run_sweeps
from opsweep.store import Filter, open_store
from opsweep.values import plain

SEEDS = (0, 1)
SOURCE = """
import random
{header}
parameters = {{"s": {{"n": {numbers}}}}}

def run(n):
    seed = [random.Random(each).random() for each in {seeds}].index(random.random())
    return (n, seed) not in {bugs}, "wrong"
"""


class Module(NamedTuple):
    numbers: tuple = (0, 1, 2)
    bugs: tuple = ()
    """Each a vector's number, and a data seed on which it fails."""
    imports: bool = True


class Known:
    """What one project has found under one tag."""

    def __init__(self):
        self.failures = set()
        """Each a module, number, data seed and commit."""
        self.last = None
        """The vectors that the last run tested."""
        self.whole = False


class World:
    def __init__(self, project, store, template, patch, seed):
        self.project, self.store, self.template, self.patch = project, store, template, patch
        self.random, self.ids, self.known, self.baseline = Random(seed), count(), {}, None
        self.code, self.commits = {"a": Module(), "b": Module()}, []
        self.git("init", "--initial-branch=main")
        self.write()
        self.commit()
        self.become("one", "ci")

    def git(self, *words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        subprocess.run(command, check=True, capture_output=True)

    def write(self):
        for name, module in self.code.items():
            header = "" if module.imports else "import gone"
            text = SOURCE.format(header=header, numbers=list(module.numbers), seeds=SEEDS, bugs=module.bugs)
            self.project.sweep(name, text)

    def become(self, project, tag):
        self.patch.setenv("OPSWEEP_PROJECT", project)
        self.patch.setenv("OPSWEEP_TAG", tag)
        self.ours, self.tag = self.known.setdefault((project, tag), Known()), tag

    def edit(self):
        name, pick = self.random.choice("ab"), self.random.choice
        bugs = tuple(self.random.sample([(n, seed) for n in range(4) for seed in SEEDS], 2))
        numbers = tuple(sorted(self.random.sample(range(4), 3)))
        change = pick(
            [{"bugs": bugs}, {"bugs": bugs}, {"bugs": ()}, {"numbers": numbers}, {"imports": False}]
        )
        self.code = {key: each._replace(imports=True) for key, each in self.code.items()}
        self.code[name] = self.code[name]._replace(**change)
        self.write()

    def commit(self):
        self.git("add", "sweeps")
        self.git("commit", "--allow-empty", "-m", "more")
        self.commits.append(dict(self.code))

    def run(self, back=0, modules=(), where=(), shards=(None,), failed=False):
        seed, run_id = self.random.choice(SEEDS), f"r{next(self.ids)}"
        code, at = self.commits[-1 - back] if back else self.code, len(self.commits) - 1 - back
        selection = Selection(modules, where=where, data_seed=None if failed else seed)
        selected = set(modules or code)
        if failed:
            selected = {each[0] for each in self.ours.failures}
        loaded = {name for name in selected if code[name].imports}
        failures = self.ours.failures
        failures -= {
            each for each in failures if each[0] in loaded and each[1] not in code[each[0]].numbers
            if each[3] <= at
        }  # fmt: skip
        due = {each[:3] for each in failures if each[0] in loaded}
        for shard in shards:
            with suppress(InputError):
                request = Request(selection, shard=shard, failed=failed)
                run_sweeps(self.store, self.template, request, run_id=run_id, workers=1)
        results = list(self.store.results(Filter(run_ids=(run_id,))))
        ran = {(each.module, plain(each.params)["n"], each.data_seed) for each in results}
        assert not failed or ran == due
        failures -= {each for each in failures if each[:3] in ran and each[3] <= at}
        failures |= {(*each, at) for each in ran if each[1:] in code[each[0]].bugs}
        self.ours.last = {each[:2] for each in ran}
        self.ours.whole = bool(ran) and loaded == selected and shards != [(1, 2)]
        self.current = {(name, n) for name in loaded for n in code[name].numbers}
        self.loaded = loaded

    def run_all(self):
        self.run()

    def run_a_module(self):
        self.run(modules=("a",))

    def run_a_vector(self):
        self.run(modules=("b",), where=(f"n={self.code['b'].numbers[0]}",))

    def run_both_shards(self):
        self.run(shards=[(1, 2), (2, 2)])

    def lose_a_shard(self):
        self.run(shards=[(1, 2)])

    def run_the_failures(self):
        if self.ours.failures:
            self.run(failed=True)

    def run_an_older_commit(self):
        self.commit()
        back = self.random.randrange(1, len(self.commits))
        self.git("checkout", f"HEAD~{back}")
        self.run(back)
        self.git("checkout", "main")

    def run_as_another(self):
        self.become(*self.random.choice([("one", "alice"), ("two", "ci")]))
        self.run()
        self.become("one", "ci")

    def accept(self):
        self.run()
        opsweep.baseline()
        kept = {key: fails for key, fails in (self.baseline or {}).items() if key[0] not in self.loaded}
        self.baseline = kept | dict.fromkeys(self.current, False)
        self.baseline |= {each[:2]: True for each in self.ours.failures}

    def check(self):
        ours = self.ours
        shown = opsweep.records("failures", tag=self.tag)
        failing = {each[:3] for each in ours.failures}
        assert {(each["module"], each["params"]["n"], each["data_seed"]) for each in shown} == failing

        unaccepted = any(not self.baseline.get(each[:2]) for each in failing)
        untested = not ours.whole or not self.baseline.keys() <= ours.last
        try:
            green = not opsweep.diff("baseline").regressions
        except InputError:
            green = False
        assert green == (not unaccepted and not untested)

        files = [self.project.root / "summary.md", self.project.root / "junit.xml"]
        opsweep.write_report(files, replay=False, tag=self.tag)
        summary, junit = (each.read_text() for each in files)
        assert "✅" not in summary or (green and not failing)
        assert "Nothing has changed" not in summary or green
        assert ("<failure" in junit) == bool(failing)
        assert ours.whole or "<error" in junit
        return green


STEPS = {
    World.edit: 7,
    World.commit: 2,
    World.run_all: 4,
    World.run_a_module: 1,
    World.run_a_vector: 1,
    World.run_both_shards: 1,
    World.lose_a_shard: 1,
    World.run_the_failures: 2,
    World.run_an_older_commit: 2,
    World.run_as_another: 2,
    World.accept: 2,
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 2))))
def test_nothing_is_green_over_an_unaccepted_failure_or_an_untested_vector(project, monkeypatch, seed):
    monkeypatch.chdir(project.root)
    for name in [name for name in os.environ if name.startswith("OPSWEEP_")]:
        monkeypatch.delenv(name)
    with Template() as template, open_store(create=True) as store:
        world = World(project, store, template, monkeypatch, seed)
        steps = [step for step, times in STEPS.items() for _ in range(times)] * 2
        world.random.shuffle(steps)
        verdicts = set()
        for step in [World.accept, *steps]:
            print(step.__name__, world.code)
            step(world)
            if step not in (World.edit, World.commit):
                verdicts.add(world.check())
    assert verdicts == {True, False}
