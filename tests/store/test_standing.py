"""A failure stays among the latest results until it is settled, on every store."""

import random

import pytest
from store.samples import FAILED, LATEST, result, same, suite, vectors

from opsweep.model import Run
from opsweep.store import Filter, open_store
from opsweep.store.dropped import retire_dropped
from opsweep.store.standing import standing
from opsweep.store.sync import sync


def run(name, started, commit=5, library=5, **fields):
    order = {f"c{commit}": (commit, 1), f"l{library}": (library, 1)}
    usual = {"tag": "me", "project": "ours", "commit": f"c{commit}", "commits": {"lib": f"l{library}"}}
    return Run(name, started, started, commit_order=order, **usual | fields)


def failing(store):
    found = store.results(Filter(latest=True, statuses=(FAILED["status"],)))
    return {int(each.params[5:-1]) for each in found}


def test_only_a_verdict_on_the_same_data_and_no_older_code_settles_a_failure(store):
    stays = [
        ({}, {"data_seed": 99}),
        ({}, {"status": "NOT_RUN", "kind": "unsupported"}),
        ({"branch": "sibling", "commit": 6}, {}),
        ({"edits": {"k.py": "1"}}, {}),
        ({}, {"backend": "tensix"}),
        ({}, {"arch": "cuda"}),
        ({"tag": "you"}, {"tag": "you"}),
        ({"project": "theirs"}, {}),
        ({"commit": 4}, {}),
        ({"commit": 6, "library": 4}, {}),
    ]
    goes = [({}, {}), ({"commit": 6}, {}), ({"project": ""}, {}), ({}, {"status": "XFAIL"})]
    goes += [
        ({}, {"status": "NOT_RUN", "kind": "invalid", "data_seed": 99, "arch": each}) for each in ("cpu", "")
    ]
    store.put_run(run("first", 1.0))
    store.append([result(n, "first", time=1.0, **FAILED) for n in range(len(stays + goes))])
    for n, (facts, fields) in enumerate(stays + goes):
        store.put_run(run(f"r{n}", 2.0 + n, **facts))
        store.append([result(n, f"r{n}", time=2.0 + n, **fields)])
    assert failing(store) == set(range(len(stays)))
    luckier = Filter(vector_ids=(result(0).vector_id,), latest=True)
    assert [each.run_id for each in store.results(luckier)] == ["first"]

    store.put_run(run("fixed", 50.0))
    store.append([result(0, "fixed", time=50.0, data_seed=99)])
    store.append([result(0, "fixed", time=51.0, repeat=1)])
    assert [each.run_id for each in store.results(luckier)] == ["fixed", "fixed"]
    store.remove_run("fixed")
    assert 0 in failing(store)


@pytest.mark.parametrize("order", ["abcde", "caebd"])
def test_the_flags_keep_to_the_rule_in_any_order_of_arrival(store, order):
    rng = random.Random(3)
    projects = dict(zip("abcde", ["", "ours", "theirs", "ours", "ours"], strict=True))
    runs = {name: run(name, 0.0, rng.randrange(3), project=project) for name, project in projects.items()}
    states = [
        {},
        {},
        FAILED,
        {"status": "NOT_RUN", "kind": "module"},
        {"status": "NOT_RUN", "kind": "invalid"},
    ]
    stored = []
    for name in order:
        store.put_run(runs[name])
        for repeat in range(2):
            common = {"repeat": repeat, "time": ord(name) + repeat / 2, "arch": rng.choice(["", "x", "x"])}
            batch = [
                result(n, name, data_seed=rng.choice([1, 2, None]), **common, **rng.choice(states))
                for n in rng.sample(range(80), 60)
            ]
            store.append(batch)
            stored += batch
            assert same(store.results(LATEST)) == same(standing(stored, runs))


def test_a_vector_leaves_with_its_suite_but_not_for_an_older_commit_or_a_sample(store, tmp_path):
    ours = [("eltwise.exp", "nightly")]
    store.put_suite(suite(), vectors())
    store.put_run(run("first", 2.0))
    store.append([result(n, "first", time=2.0, **FAILED) for n in (0, 1, 2, 7)])
    store.put_suite(suite("sample", 1, 3.0, thinning="sample=1"), vectors(1))
    retire_dropped(store, run("", 4.0), ours)
    store.put_suite(suite("less", 2, 5.0), vectors(2))
    for witness in (run("", 6.0, commit=4), run("", 6.0, project="theirs"), run("", 6.0, tag="you")):
        retire_dropped(store, witness, ours)
    assert failing(store) == {0, 1, 2, 7}

    store.put_run(run("second", 6.0))
    store.append([result(0, "second", time=6.0)])
    with open_store(tmp_path / "copy.db", create=True) as copy:
        list(sync(store, copy))
        retire_dropped(store, run("", 6.0), ours)
        # The last was pinned, and never in the suite.
        assert failing(store) == failing(copy) == {1, 7}
