import time

import pytest
from msgspec.structs import replace
from store.samples import LATEST, SERVERS, contents, fill, result, suite, total, vectors

from opsweep.errors import InputError
from opsweep.model import Problem, Run
from opsweep.store import open_store
from opsweep.store.sync import sync

DAY = 86400


@pytest.fixture
def pair(new_url):
    with (
        open_store(new_url("sqlite"), create=True) as a,
        open_store(new_url("sqlite", "b"), create=True) as b,
    ):
        yield a, b


@SERVERS
def test_everything_survives_a_trip_through_each_kind_of_store(project, new_url):
    first, postgres, last = new_url("sqlite"), new_url("postgres"), new_url("sqlite", "b")
    project.write("pyproject.toml", f'[tool.opsweep.elastic]\ncloud = "{new_url("elastic")}"')
    with open_store(first, create=True) as store:
        fill(store)
        expected = contents(store)
    for source, target in [(first, postgres), (postgres, "cloud"), ("cloud", last)]:
        assert project.json("sync", source, target) == [{"suites": 2, "vectors": 6, "runs": 2, "results": 3}]
    assert project.json("sync", last, "cloud") == [{"suites": 0, "vectors": 0, "runs": 0, "results": 0}]
    with open_store(last) as store:
        assert contents(store) == expected


def test_an_interrupted_or_outdated_copy_is_made_whole(pair, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    a, b = pair
    fill(a)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(b, "append", interrupt)
        list(sync(a, b))
    assert [run.finished for run in b.runs()] == [None]
    assert [each.name for each in sync(a, b)] == ["r1", "r2"]
    a.append([result(5, "r2")])
    assert [each.name for each in sync(a, b)] == ["r2"]
    assert contents(b) == contents(a)
    assert list(sync(a, b)) == list(sync(b, a)) == []


def test_the_suite_that_was_generated_last_stays_current(pair):
    a, b = pair

    def current_after_both_ways():
        list(sync(a, b)), list(sync(b, a))
        assert a.suites() == b.suites()
        return [each.digest for each in b.suites() if not each.archived]

    a.put_suite(suite("old", created=1.0), vectors())
    b.put_suite(suite("new", created=2.0), vectors(first=1))
    assert current_after_both_ways() == ["new"]
    b.put_suite(suite("old", created=3.0), ())
    assert current_after_both_ways() == ["old"]
    b.archive(suite("old", created=3.0))
    assert current_after_both_ways() == []


def test_shards_merge_but_different_runs_of_one_name_do_not(pair):
    for number, store in enumerate(pair, 1):
        request = {"shard": [number, 2], "seed": 1}
        store.put_run(
            Run("r1", float(number), 5.0 - number, request=request, errors=[Problem(f"on {number}")])
        )
        store.append([result(number)])
    a, b = pair
    list(sync(a, b))
    assert (total(b), [run.finished for run in b.runs()]) == (2, [4.0])
    assert b.runs()[0].errors == [Problem("on 2"), Problem("on 1")]
    a.put_run(Run("r1", 1.0, 2.0))
    a.append([result(2, time=2e9, message="of another run")])
    before = contents(b)
    with pytest.raises(InputError, match="a different run named r1"):
        list(sync(a, b))
    assert contents(b) == before


def test_sync_takes_single_runs_and_refuses_nonsense(project, pair):
    a, b = pair
    fill(a)
    project.env["OPSWEEP_TAG"] = "me"
    project("sync", a.url, b.url, "--run-id", "last")
    assert ([run.id for run in b.runs()], b.suites(), total(b)) == (["r2"], [], 1)
    assert "both SOURCE and TARGET" in project.error("sync", a.url)
    assert "the same store" in project.error("sync", a.url, "./a.db")
    assert "no store at typo.db" in project.error("sync", "typo.db", "new.db")
    assert not (project.root / "new.db").exists()


def test_prune_deletes_only_what_meets_every_option(project, pair):
    store, now = pair[0], time.time()
    ages = {"a": 50, "resumed": 45, "b": 40, "yours": 35, "c": 1}
    for name, days in ages.items():
        run = Run(name, now - days * DAY, now - days * DAY + 1, tag="you" if name == "yours" else "me")
        store.put_run(replace(run, finished=now) if name == "resumed" else run)
        store.append([result(0, name, time=run.started, tag=run.tag)])
    project.env["OPSWEEP_STORE"] = store.url

    def chosen(*options):
        return [each["run_id"] for each in project.json("prune", *options)]

    assert chosen("--older-than", "30d", "--dry-run") == ["a", "b", "yours"]
    assert chosen("--keep", 3, "--dry-run") == ["a"]
    assert "say which runs" in project.error("prune", "--yes")
    assert "such as 36h" in project.error("prune", "--older-than", "30", "--yes")
    assert "add --yes" in project.error("prune", "--keep", 0)
    assert total(store) == 5
    assert chosen("--older-than", "4 Weeks", "--tag", "me", "--yes") == ["a", "b"]
    assert chosen("--run-id", "last", "--tag", "me", "--yes") == ["c"]
    assert [run.id for run in store.runs()] == ["resumed", "yours"]
    assert sorted(each.run_id for each in store.results(LATEST)) == ["resumed", "yours"]
