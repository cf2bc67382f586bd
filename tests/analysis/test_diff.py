import json
import subprocess

import pytest
from analysis.planted import result
from hypothesis import given
from hypothesis import strategies as st

from opsweep.analysis.baseline import read_baseline
from opsweep.analysis.diff import accept, diff
from opsweep.errors import InputError
from opsweep.model import Failure, Run, Selection, Suite
from opsweep.query.views import VIEWS
from opsweep.store import open_store

BUG = {"kind": "exception", "message": "E: size 3 is odd"}


class Record:
    def __init__(self, store, baseline):
        self.store, self.baseline, self.clock = store, baseline, 0

    def run(self, name, outcomes, facts=(), **common):
        """`outcomes` maps each vector's `n` to the fields of its result."""
        self.clock += 1
        usual = {"finished": self.clock + 0.5, "tag": "t", "backend": common.get("backend", "torch")}
        self.store.put_run(Run(name, self.clock, **usual | dict(facts)))
        self.store.append(
            [
                result({"n": n}, **{"run_id": name, "time": self.clock} | common | each)
                for n, each in outcomes.items()
            ]
        )

    def suite(self, *numbers):
        vectors = [result({"n": n}).vector for n in numbers]
        self.store.put_suite(Suite("m.op", "s", "t", str(numbers), len(numbers), 0), vectors)

    def changes(self, *sides, **options):
        numbers = {result({"n": n}).vector_id: n for n in range(20)}
        return {numbers[each.vector_id]: each.change for each in diff(self.store, *sides, **options).changes}

    def accept(self, source="last", **options):
        return accept(self.store, self.baseline, source, Selection(), **options)


@pytest.fixture
def record(tmp_path, monkeypatch, project):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPSWEEP_BASELINE", raising=False)
    monkeypatch.setenv("OPSWEEP_TAG", "t")
    project.env["OPSWEEP_TAG"] = "t"
    with open_store(tmp_path / "results/opsweep.db", create=True) as store:
        yield Record(store, tmp_path / "results/baseline.jsonl")


STORY = [
    ({}, {}, None),
    ({}, BUG, "newly_failing"),
    (BUG, {}, "fixed"),
    (BUG, BUG | {"message": "E: size 4097 is odd"}, None),
    (BUG, {"kind": "crash"}, "fails_differently"),
    ({}, {"kind": "unsupported"}, "stopped_running"),
    ({"pcc": 0.9999}, {"pcc": 0.995}, "less_accurate"),
    ({"pcc": 0.99}, {"pcc": 0.9999}, "more_accurate"),
    ({"pcc": 0.9999999}, {"pcc": 0.999999}, None),
    (None, {}, "added"),
    (None, BUG, "newly_failing"),
    (None, BUG | {"status": "XFAIL"}, "added"),
    ({"status": "XPASS"}, BUG | {"status": "XFAIL"}, "newly_failing"),
    ({}, None, "missing"),
    ({}, None, "removed"),
]


@pytest.mark.parametrize("before", ["a", "last~1", None, "baseline"])
def test_each_kind_of_change(record, before):
    record.run("a", {n: was for n, (was, _, _) in enumerate(STORY) if was is not None})
    record.accept()
    record.suite(*range(len(STORY) - 1))
    record.run("b", {n: now for n, (_, now, _) in enumerate(STORY) if now is not None})
    expected = {n: change for n, (_, _, change) in enumerate(STORY) if change}
    if before == "baseline":
        expected[len(STORY) - 1] = "missing"
    assert record.changes(before) == expected
    verdicts = ("newly_failing", "fixed", "fails_differently", "stopped_running", "missing", "removed")
    assert record.changes(before, verdicts_only=True) == {n: c for n, c in expected.items() if c in verdicts}


def test_drift_needs_the_same_data_and_more_than_noise(record):
    record.run("a", {0: {}, 1: {}, 2: {}, 3: {"e2e_ms": 0.01}, 4: {}}, ulp=0.5, e2e_ms=10)
    later = {
        0: {"ulp": 3},
        1: {"ulp": 3, "data_seed": 2},
        2: {"e2e_ms": 25},
        3: {"e2e_ms": 0.2},
        4: {"e2e_ms": 4},
    }
    record.run("b", later, ulp=0.5, e2e_ms=10)
    assert record.changes() == {0: "less_accurate", 2: "slower", 4: "faster"}
    assert record.changes(drift=3) == {0: "less_accurate"}


def test_one_failing_seed_fails_the_vector(record):
    record.run("a", {0: {}})
    record.run("b", {0: {}})
    record.store.append([result({"n": 0}, run_id="b", repeat=1, time=2, **BUG)])
    assert record.changes() == {0: "newly_failing"}


def test_commits_and_backends(record):
    record.run("a", {0: {}, 1: {}}, {"commit": "c0ffee" * 6})
    record.run("b", {0: BUG, 1: BUG}, {"commit": "facade" * 6})
    record.run("c", {1: {}}, {"commit": "facade" * 6})
    record.run("d", {0: {}, 1: BUG}, backend="tensix", arch="blackhole")
    assert record.changes("c0ffee", "commit:faca") == {0: "newly_failing"}
    assert record.changes("c0ffee", "facade", verdicts_only=True) == {0: "newly_failing"}
    assert record.changes("torch", "tensix") == {0: "fixed", 1: "newly_failing"}
    with pytest.raises(InputError, match="did you mean 'tensix'"):
        record.changes("torch", "tensx")


def test_a_narrower_run_misses_nothing_but_fails_the_gate(record):
    record.run("a", {0: {}, 1: BUG})
    record.accept()
    record.run("b", {1: {}}, {"request": {"failed": True}})
    assert record.changes() == {0: "removed", 1: "fixed"}
    assert record.changes("baseline") == {0: "missing", 1: "fixed"}


@pytest.mark.parametrize(
    ("outcomes", "common", "said"),
    [
        ({}, {}, "run b has no selected result"),
        ({0: {}}, {"module": "other"}, "no vector ran in both"),
        ({0: {}}, {"backend": "tensix"}, "no vector ran in both"),
        ({0: {}}, {"arch": "cuda"}, "no vector ran in both"),
    ],
)
def test_an_empty_or_unrelated_run_never_passes_the_gate(record, outcomes, common, said):
    record.run("a", {0: {}})
    record.accept()
    record.run("b", outcomes, **common)
    with pytest.raises(InputError, match=said):
        record.changes("baseline")


def test_a_dead_device_or_a_broken_module_never_passes_the_gate(record):
    record.run("a", {0: {}})
    record.store.append([result({"n": 1}, run_id="a", module="other")])
    record.accept()
    record.run("b", {0: {"kind": "infrastructure", "arch": ""}})
    assert diff(record.store, "baseline").counts() == {"stopped_running": 1, "missing": 1}


def test_a_run_is_not_compared_with_itself(record):
    record.run("a", {0: {}})
    with pytest.raises(InputError, match="the same results"):
        record.changes("a", "last")
    with pytest.raises(InputError, match="no earlier run"):
        record.changes()


def test_one_baseline_serves_several_architectures(record):
    for arch, outcome in [("wormhole_b0", {}), ("blackhole", BUG)]:
        record.run(arch, {0: outcome}, arch=arch)
        record.accept()
    assert record.changes("baseline", "wormhole_b0") == record.changes("baseline", "blackhole") == {}
    record.run("later", {0: BUG}, arch="wormhole_b0")
    assert record.changes("baseline") == {0: "newly_failing"}


def test_accepting_changes_only_the_lines_that_changed(record):
    record.run("a", {0: {"pcc": 0.999994}, 1: BUG, 2: {}, 3: {}, 4: {}})
    record.accept()
    before = record.baseline.read_text().splitlines()
    record.suite(0, 1, 2, 3)
    record.run("b", {0: {"pcc": 0.999996}, 1: {}, 2: {"kind": "infrastructure"}})
    done = record.accept()
    after = record.baseline.read_text().splitlines()
    assert (len(set(before) - set(after)), len(set(after) - set(before))) == (2, 1)
    assert (done.passes, done.failures, done.dropped) == (4, 0, 1)
    assert record.accept(afresh=True).passes == 2


VERSION_1 = """{"opsweep_baseline":1}
{"module":"m","suite":"s","vector_id":"00000000000000aa","backend":"torch","arch":"cpu","status":"PASS","pcc":1.0}
{"module":"m","suite":"s","vector_id":"00000000000000bb","backend":"torch","arch":"cpu","status":"XFAIL",\
"faults":["mismatch: inaccurate"],"params":{"n":1}}
"""


@pytest.mark.parametrize(
    "saved",
    [
        VERSION_1,
        "\ufeff" + VERSION_1.replace("\n", "\r\n\r\n"),
        VERSION_1.replace('"status":"PASS"', '"Status": "pass"').rstrip(),
    ],
)
def test_version_1_opens_as_people_save_it(tmp_path, saved):
    (path := tmp_path / "b.jsonl").write_text(saved, newline="")
    assert [(each.status, each.faults) for each in read_baseline(path)] == [
        ("PASS", ()),
        ("XFAIL", ("mismatch: inaccurate",)),
    ]


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ("", "is empty"),
        (VERSION_1.partition("\n")[2], "line 1: this is no baseline"),
        (VERSION_1.replace(":1}", ":3}", 1), "version 3.*upgrade"),
        (VERSION_1[:-30], "line 3: .*JSON Lines"),
        (VERSION_1 + "<<<<<<< HEAD\n", "line 4: a merge conflict"),
        (VERSION_1.replace("faults", "fault"), "line 3: unknown field 'fault'; did you mean 'faults'"),
        (VERSION_1.replace("PASS", "OK"), "line 2: .*'OK'"),
        (VERSION_1.replace("0bb", "0aa"), "line 3: .*stands twice"),
        (VERSION_1 + "[" * 100_000, "line 4"),
    ],
    ids=range(9),
)
def test_a_bad_baseline_is_refused_with_its_line(tmp_path, saved, said):
    (path := tmp_path / "b.jsonl").write_text(saved)
    with pytest.raises(InputError, match=said):
        read_baseline(path)


@given(st.integers(0, len(VERSION_1) - 1), st.binary(max_size=4))
def test_a_damaged_baseline_is_read_or_refused(tmp_path_factory, at, damage):
    path = tmp_path_factory.getbasetemp() / "damaged.jsonl"
    path.write_bytes(VERSION_1[:at].encode() + damage + VERSION_1[at + 1 :].encode())
    try:
        assert len(read_baseline(path)) <= 2
    except InputError as error:
        assert str(path) in str(error)


def test_the_gate_on_the_command_line(record, project):
    record.run("a", {0: {"pcc": 0.9999}, 1: BUG})
    assert "`opsweep baseline` writes one" in project.error("diff", "baseline")
    assert "1 pass, 1 fail (1 newly accepted)" in project("baseline").stderr
    record.run("b", {0: {"pcc": 0.99}, 1: BUG})
    assert "PCC 0.9999 -> 0.99" in project("diff", "results/baseline.jsonl", "b").stdout
    project("diff", "baseline", "--fail-on", "less_accurate", status=1)
    record.run("c", {0: BUG, 1: BUG})
    (change,) = project.json("diff", "baseline", status=1)
    assert (change["change"], change["params"], change["before"]) == ("newly_failing", {"n": 0}, "PASS")


def test_history_finds_the_first_bad_commit_even_after_a_bisection(record, project):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    commits = [git("commit", "--allow-empty", "-m", str(n)) and git("rev-parse", "HEAD") for n in range(5)]
    for at in (0, 4, 2, 1):
        if at == 2:
            span = f"one of the 4 in {commits[0][:7]}..{commits[4][:7]}"
            assert span in project("query", "history").stdout
        record.run(f"at{at}", {0: BUG if at >= 2 else {}, 1: {}}, {"commit": commits[at]})
    rows = list(VIEWS["history"](record.store, Selection(), None))
    assert {
        (json.dumps(each["params"]), each["first_bad_commit"], each["last_good_commit"]) for each in rows
    } == {
        ('{"n": 0}', commits[2], commits[1]),
        ('{"n": 1}', None, None),
    }
    said = f"first bad commit {commits[2][:7]}, last good commit {commits[1][:7]}"
    assert said in project("query", "history").stdout
    assert record.changes("HEAD~4", "HEAD") == {0: "newly_failing"}


def test_a_mistake_in_the_sweep_fails_the_gate_and_cannot_be_accepted(record):
    mistake = {"kind": "module", "message": "reference: no such dim"}
    record.run("a", {0: {}, 1: {}})
    record.accept()
    record.run("b", {0: {}, 1: mistake, 2: mistake})
    assert record.accept().dropped == 0
    assert record.changes(str(record.baseline)) == {1: "stopped_running", 2: "stopped_running"}


def test_the_record_and_not_the_wording_says_whether_a_failure_is_the_same(record):
    def wrong(symptom, message, kind="mismatch"):
        return {"kind": kind, "message": message, "failure": Failure(symptom)}

    record.run("a", dict.fromkeys(range(3), wrong("inaccurate", "too far off")))
    later = [wrong("inaccurate", "other words"), wrong("wrong_shape", "too far off")]
    record.run("b", dict(enumerate([*later, wrong("overwrote_input", "too far off", "memory")])))
    assert record.changes("a", "b") == {1: "fails_differently", 2: "fails_differently"}


def test_a_modules_words_that_a_first_baseline_holds_as_a_symptom_stay_accepted(record):
    words = {"kind": "mismatch", "message": "the error is past the limit of 3"}
    record.run("a", dict.fromkeys(range(2), words | {"failure": Failure("inaccurate")}))
    record.accept()
    reported = words | {"failure": Failure("reported")}
    record.run("b", {0: reported, 1: reported | {"message": "stale tile"}})
    assert record.changes(str(record.baseline)) == {1: "fails_differently"}


def test_a_luckier_seed_fixes_nothing_and_passes_no_gate(record):
    record.run("a", {0: {}, 1: {}})
    record.accept()
    record.run("b", {0: BUG, 1: {}}, {"commit": "facade" * 6})
    record.run("c", {0: {}, 1: {}}, {"commit": "facade" * 6}, data_seed=2)
    record.run("d", {0: {}, 1: {}}, {"commit": "facade" * 6, "tag": "other"}, tag="other")
    assert record.changes("b", "c") == {}
    for before, after in [("baseline", "last"), ("a", "c"), ("a", "facade"), ("baseline", "torch")]:
        for quick in (False, True):
            assert record.changes(before, after, verdicts_only=quick) == {0: "newly_failing"}
    onsets = {each["first_bad_run"] for each in VIEWS["history"](record.store, Selection(), None)}
    assert onsets == {"b", None}
    assert record.accept().new_failures == 1
    assert record.changes("baseline") == {}


def test_a_failure_is_accepted_at_its_size(record):
    def wrong(atol=0.1, **figures):
        failure = Failure("inaccurate", "worst", **{"wrong": 20, "non_finite": 0, "excess": 3.0} | figures)
        return {"kind": "mismatch", "failure": failure, "atol": atol}

    unbounded = wrong(excess=float("inf"))
    record.run("a", {**dict.fromkeys(range(4), wrong()), 4: unbounded})
    record.accept()
    later = [wrong(excess=9.0, wrong=60), wrong(excess=400.0), wrong(wrong=4000), wrong(non_finite=1)]
    record.run("b", dict(enumerate([*later, unbounded])))
    assert record.changes("baseline") == record.changes("a") == dict.fromkeys([1, 2, 3], "newly_failing")
    record.accept()
    assert record.changes("baseline") == {}


def test_version_1_accepts_a_failure_at_its_pcc(record):
    record.run("a", {0: {}, 1: {}}, kind="mismatch", pcc=0.998)
    record.accept()
    lines = record.baseline.read_text().splitlines()
    record.baseline.write_text("\n".join(['{"opsweep_baseline":1}', *lines[1:]]))
    record.run("b", {0: {"pcc": 0.997}, 1: {"pcc": 0.5}}, kind="mismatch")
    assert record.changes("baseline") == {1: "newly_failing"}
