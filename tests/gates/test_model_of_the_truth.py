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
{header}  # version {version}
parameters = {{"s": {{"n": {numbers}}}}}

def invalidate_vector(vector):
    return vector["n"] == {invalid}, "ruled out"

def run(n):
    seed = [random.Random(each).random() for each in {seeds}].index(random.random())
    return (n, seed) not in {bugs}, "wrong"
"""


class Module(NamedTuple):
    numbers: tuple = (0, 1, 2)
    bugs: tuple = ()
    """Each a vector's number, and a data seed on which it fails."""
    invalid: int | None = None
    imports: bool = True
    version: int = 0


class Failure(NamedTuple):
    module: str
    n: int
    backend: str
    seed: int
    at: float
    """The number of its commit, and a half more if there were edits."""
    code: tuple


class Outcome(NamedTuple):
    code: tuple
    backends: set
    vectors: set
    """Each a module, number and backend that got a verdict."""
    whole: bool


class Known:
    """What one project has found under one tag."""

    def __init__(self):
        self.failures, self.runs = set(), []


class World:
    def __init__(self, project, store, template, patch, seed):
        self.project, self.store, self.template, self.patch = project, store, template, patch
        self.random, self.ids, self.known, self.baseline = Random(seed), count(10), {}, {}
        self.code, self.commits, self.verdicts = {"a": Module(), "b": Module()}, [], set()
        self.git("init", "--initial-branch=main")
        self.write()
        self.commit()
        self.become("one", "ci")

    @property
    def text(self):
        return tuple(self.code.values())

    def git(self, *words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        subprocess.run(command, check=True, capture_output=True)

    def write(self):
        for name, module in self.code.items():
            header = "" if module.imports else "import gone"
            fields = module._asdict() | {"numbers": list(module.numbers)}
            self.project.sweep(name, SOURCE.format(header=header, seeds=SEEDS, **fields))

    def become(self, project, tag):
        self.patch.setenv("OPSWEEP_PROJECT", project)
        self.patch.setenv("OPSWEEP_TAG", tag)
        self.ours, self.tag = self.known.setdefault((project, tag), Known()), tag

    def edit(self):
        name, pick = self.random.choice("ab"), self.random.choice
        numbers = self.code[name].numbers
        bugs = tuple(self.random.sample([(n, seed) for n in numbers for seed in SEEDS], 2))
        changes = [{"bugs": bugs}] * 3 + [{"bugs": ()}] * 2 + [{"imports": False}]
        changes += [{"numbers": (*numbers[1:], next(self.ids))}, {"invalid": pick(numbers)}]
        for key, each in self.code.items():
            if key == name or not each.imports:
                self.code[key] = each._replace(imports=True, version=next(self.ids))
        self.code[name] = self.code[name]._replace(**pick(changes))
        self.write()

    def fix(self):
        for name, each in self.code.items():
            self.code[name] = each._replace(bugs=(), imports=True, version=next(self.ids))
        self.write()

    def commit(self):
        self.git("add", "sweeps")
        self.git("commit", "--allow-empty", "-m", "more")
        self.commits.append(dict(self.code))

    def run(self, back=0, modules=(), where=(), shards=(None,), failed=False, backend=None):
        seed, run_id = self.random.choice(SEEDS), f"r{next(self.ids)}"
        code, at = self.commits[-1 - back] if back else self.code, len(self.commits) - 1 - back
        at += 0 if code == self.commits[at] else 0.5
        selection = Selection(modules, where=where, data_seed=None if failed else seed)
        failures = self.ours.failures
        selected = {each.module for each in failures} if failed else set(modules or code)
        loaded = {name for name in selected if code[name].imports}
        for shard in shards:
            with suppress(InputError):
                request = Request(selection, shard=shard, failed=failed, backend=backend)
                run_sweeps(self.store, self.template, request, run_id=run_id, workers=1)
        found = self.store.results(Filter(run_ids=(run_id,)))
        ran = {(each.module, plain(each.params)["n"], each.backend, each.data_seed) for each in found}
        assert not failed or self.current(ran) == {
            each[:4] for each in self.current(failures) if each.module in loaded
        }
        if failed and not ran:
            return
        invalid = {each[:3] for each in ran if each[1] == code[each[0]].invalid}
        judged = {each for each in ran if each[:3] not in invalid}
        text = tuple(code.values())
        failures -= {each for each in failures if (each[:4] in ran or each[:3] in invalid) and each.at <= at}
        failures |= {Failure(*each, at, text) for each in judged if (each[1], each[3]) in code[each[0]].bugs}
        whole = bool(ran) and loaded == selected and shards != [(1, 2)]
        self.ours.runs.append(Outcome(text, {each[2] for each in ran}, {each[:3] for each in judged}, whole))

    def current(self, vectors):
        return {each for each in vectors if each[1] in self.code[each[0]].numbers}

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
        if self.current(self.ours.failures):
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

    def run_on_both_backends(self):
        self.run(backend="tensix")
        self.run()

    def visit_a_branch(self):
        """Nothing that is found or fixed there is main's."""
        self.commit()
        code, commits, failures = dict(self.code), list(self.commits), set(self.ours.failures)
        runs = list(self.ours.runs)
        self.git("checkout", "-b", f"b{next(self.ids)}")
        self.random.choice([self.fix, self.edit])()
        self.commit()
        self.run()
        self.check()
        self.git("checkout", "main")
        self.code, self.commits, self.ours.failures = code, commits, failures
        if runs[-1].code == self.text:
            self.ours.runs = runs

    def discard_a_fix(self):
        self.commit()
        code, failures = dict(self.code), set(self.ours.failures)
        self.fix()
        self.run()
        self.check()
        self.git("checkout", "sweeps")
        self.code, self.ours.failures = code, failures
        self.check()
        self.run_a_vector()

    def accept(self, backend="torch"):
        self.run(backend=backend)
        opsweep.baseline()
        loaded = {name for name, module in self.code.items() if module.imports}
        self.baseline = {
            key: fails
            for key, fails in self.baseline.items()
            if key[0] not in loaded or (key[2] != backend and self.current([key]))
        }
        same = {each[:3] for each in self.ours.failures if each.code == self.text}
        self.baseline |= {key: key in same for key in self.ours.runs[-1].vectors}

    def accept_both_backends(self):
        self.accept("tensix")
        self.accept()

    def is_sound(self):
        """Whether this very code has been tested as the baseline asks, and has no unaccepted failure."""
        last = self.ours.runs[-1]
        if last.code != self.text or not last.whole:
            return False
        for backend in last.backends | {key[2] for key in self.baseline}:
            ours = (
                run for run in reversed(self.ours.runs) if backend in run.backends and run.code == self.text
            )
            run, due = next(ours, None), {key for key in self.baseline if key[2] == backend}
            if not (run and run.whole and due <= run.vectors):
                return False
            failing = {each[:3] for each in self.current(self.ours.failures) if each.backend == backend}
            if not all(map(self.baseline.get, failing)):
                return False
        return True

    def check(self):
        records = opsweep.records("failures", tag=self.tag)
        shown = [
            (each["module"], each["params"]["n"], each["backend"], each["data_seed"]) for each in records
        ]
        failing, last = {each[:4] for each in self.current(self.ours.failures)}, self.ours.runs[-1]
        assert self.current(shown) == failing and len(shown) == len(set(shown))
        assert sum(each["failed"] for each in opsweep.records("summary", tag=self.tag)) == len(shown)

        try:
            green = not opsweep.diff("baseline").regressions
        except InputError:
            green = False
        assert green == self.is_sound()
        self.verdicts.add(green)

        files = [self.project.root / "summary.md", self.project.root / "junit.xml"]
        opsweep.write_report(files, replay=False, tag=self.tag)
        summary, junit = (each.read_text() for each in files)
        assert "✅" not in summary or (green and not failing)
        assert "Nothing has changed" not in summary or green
        assert ("<failure" in junit) == bool(shown)
        assert (last.whole and last.code == self.text) or "<error" in junit


STEPS = {
    World.edit: 12,
    World.commit: 4,
    World.run_all: 6,
    World.run_a_module: 2,
    World.run_a_vector: 2,
    World.run_both_shards: 2,
    World.lose_a_shard: 1,
    World.run_the_failures: 4,
    World.run_an_older_commit: 3,
    World.run_as_another: 3,
    World.run_on_both_backends: 3,
    World.visit_a_branch: 4,
    World.discard_a_fix: 3,
    World.accept: 3,
    World.accept_both_backends: 2,
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 2))))
def test_nothing_is_green_over_an_unaccepted_failure_or_an_untested_vector(project, monkeypatch, seed):
    monkeypatch.chdir(project.root)
    for name in [name for name in os.environ if name.startswith("OPSWEEP_")]:
        monkeypatch.delenv(name)
    with Template() as template, open_store(create=True) as store:
        world = World(project, store, template, monkeypatch, seed)
        steps = [step for step, times in STEPS.items() for _ in range(times)]
        world.random.shuffle(steps)
        for step in [World.accept, *steps]:
            print(step.__name__, world.code)
            step(world)
            world.check()
    assert world.verdicts == {True, False}
