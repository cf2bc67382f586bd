import contextlib
import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opsweep.errors import InputError
from opsweep.model import Selection
from opsweep.store import Filter, open_store
from opsweep.tenstorrent.ttmetal.hashes import with_our_ids
from opsweep.tenstorrent.ttmetal.importer import import_files
from opsweep.tenstorrent.ttmetal.results_export import write_results
from opsweep.values import plain

PARAMS = {
    "shape": [1, 32],
    "keepdim": True,
    "alpha": 2.0,
    "dtype": "ttnn.bfloat8_b",
    "memory": "ttnn.DRAM_MEMORY_CONFIG",
}
ARGS = "\"{'dtype': [<DataType.BFLOAT16: 0>], 'input_mem_config': [None], 'scalar': 1.5}\""
CSV = f"""test_name,input_shapes,args,data_seed,env_vars,status,test_output,pass/fail
eltwise-exp,"[[1, 32]]",{ARGS},11079580,(),completed,"Max ATOL Delta: 4.6, Max RTOL Delta: inf, PCC: 0.9",fail
eltwise-exp,"[[1, 32]]",{ARGS},7,(),completed,"Max ATOL Delta: 0.0, Max RTOL Delta: 0.0, PCC: 1.0",pass
eltwise-exp,"[[2, 32]]",{ARGS},8,(),error,"TT_FATAL
backtrace",fail
"""


@pytest.fixture
def load(tmp_path):
    return lambda *paths: import_files(paths, lambda: open_store(tmp_path / "db", create=True))


@pytest.fixture
def stored(tmp_path):
    def read():
        with open_store(tmp_path / "db") as store:
            return list(store.results(Filter())), store.runs(), store.suites()

    return read


def suites(*vectors):
    return {vectors[0]["suite_name"]: {each["input_hash"]: each for each in vectors}}


def old(vector, second=0, **fields):
    named = {name: vector[name] for name in ("sweep_name", "suite_name", "input_hash")}
    rest = {"e2e_perf": "None", "timestamp": f"2025-04-01_10-00-{second:02}", "git_hash": "abc", "host": "h"}
    return named | {"status": "TestStatus.PASS", "message": "0.999"} | rest | fields


def new(vector, **fields):
    flat = {
        "shape": ("json", [1, 32]),
        "keepdim": ("numeric", 1.0),
        "alpha": ("numeric", 2.0),
        "dtype": ("text", vector["dtype"]),
        "memory.type": ("text", vector["memory"]["type"]),
        "memory.data.buffer_type": ("text", "DRAM"),
        "memory.data.created_with_nd_shard_spec": ("numeric", 0.0),
        "memory.data.memory_layout": ("text", "INTERLEAVED"),
        "validity": ("text", vector["validity"]),
    }
    return {
        "full_test_name": vector["sweep_name"],
        "test_case_name": vector["suite_name"],
        "test_start_ts": "2025-09-22T03:00:00",
        "test_end_ts": "2025-09-22T03:00:01.500000",
        "git_sha": "1cc9569",
        "status": "fail_assert_exception",
        "backend": "n/a",
        "input_hash": vector["input_hash"],
        "message": "0.5",
        "exception": "0.5",
        "op_params_set": [{"param_name": k, f"param_value_{kind}": v} for k, (kind, v) in flat.items()],
    } | fields


def test_vectors_keep_their_values_validity_and_tag(exported, write_json, load, stored, tmp_path):
    valid, invalid = exported(), exported(reason="too (very) small", shape="[1, 1]")
    path = write_json("eltwise.elu.json", suites(valid, invalid))
    assert [(each.read, each.new) for each in (*load(path), *load(path))] == [(2, 2), (2, 0)]
    (suite,) = stored()[2]
    assert (suite.module, suite.name, suite.tag, suite.invalid) == ("eltwise.elu", "nightly", "ci-main", 1)
    with open_store(tmp_path / "db") as store:
        first, second = store.vectors(suite)
        by_hash = with_our_ids(store, Selection(vector_ids=(invalid["input_hash"],)))
    assert repr(plain(first.params)) == repr(PARAMS)
    assert (first.invalid, second.invalid) == (None, "too (very) small")
    assert by_hash.vector_ids == (second.id,)


@pytest.mark.parametrize("together", [True, False])
def test_old_results_get_their_parameters_from_the_vectors(together, exported, write_json, load, stored):
    results = write_json("a/results.json", [old(exported(), e2e_perf="1.5")])
    vectors = write_json("b/vectors.json", suites(exported()))
    load(results, vectors) if together else (load(vectors), load(results))
    ((result,), (run,), _) = stored()
    assert plain(result.params) == PARAMS
    assert (result.status, result.pcc, result.e2e_ms, result.backend) == ("PASS", 0.999, 1.5, "ttnn")
    assert (run.commit, run.host, run.started) == ("abc", "h", 1743501600)


def test_a_grown_file_adds_only_what_is_new(exported, write_json, load, stored):
    records = [old(exported())]
    (report,) = load(write_json("r.json", records))
    assert report.unknown == 1
    records += [old(exported(shape="[2]"), 1), old(exported(), 2, status="TestStatus.FAIL_CRASH_HANG")]
    reports = load(write_json("r.json", records), write_json("v.json", suites(exported())))
    assert reports[0].new == 2
    results, runs, _ = stored()
    assert [[each.run_id for each in results].count(run.id) for run in runs] == [2, 1]


def test_two_hosts_in_the_same_second_are_two_results(exported, write_json, load):
    files = [write_json(f"{host}.json", [old(exported(), host=host)]) for host in "ab"]
    assert [each.new for each in load(*files)] == [1, 1]


def test_new_results_recover_types_and_an_oprun_counts_once(exported, write_json, load, stored, tmp_path):
    write_json("in/eltwise_1.json", [new(exported())])
    write_json("in/oprun_1.json", {"host": "h", "card_type": "blackhole", "tests": [new(exported())]})
    load(tmp_path / "in")
    ((result,), (run,), _) = before = stored()
    assert repr(plain(result.params)) == repr(PARAMS)
    assert (result.kind, result.pcc, result.arch, result.duration_ms) == ("mismatch", 0.5, "blackhole", 1500)
    assert run.host == "h"
    load(tmp_path / "in")
    assert stored() == before

    write_results(tmp_path / "out", [result], [run])
    assert [each.new for each in load(tmp_path / "out")] == [0, 0]
    import_files([tmp_path / "out"], lambda: open_store(tmp_path / "other", create=True))
    with open_store(tmp_path / "other") as other:
        assert list(other.results(Filter())) == [result]


@pytest.mark.parametrize(
    ("fields", "suite", "expected"),
    [
        ({"status": "skipped", "exception": "INVALID VECTOR: no"}, "a", ("NOT_RUN", "invalid", "no")),
        ({"exception": "TT_FATAL"}, "a", ("FAIL_ASSERT_EXCEPTION", "exception", "TT_FATAL")),
        ({"status": "fail_l1_out_of_mem", "exception": "x"}, "a", ("FAIL_L1_OUT_OF_MEM", "exception", "x")),
        ({"status": "fail_crash_hang", "exception": "TIMED OUT"}, "xfail", ("FAIL_CRASH_HANG", "timeout")),
        ({}, "xfail", ("XFAIL", "mismatch", "0.5")),
        ({"status": "pass", "exception": None}, "xfail", ("XPASS", None, "0.5")),
    ],
)
def test_statuses(fields, suite, expected, exported, write_json, load, stored):
    load(write_json("r.json", [new(exported(suite), **fields)]))
    (result,) = stored()[0]
    assert (result.status, result.kind, result.message)[: len(expected)] == expected


def test_csv(load, stored, tmp_path):
    (path := tmp_path / "exp_sweep.csv").write_text(CSV)
    load(path)
    results = (before := stored())[0]
    assert [(each.data_seed, each.kind, each.pcc) for each in results] == [
        (11079580, "mismatch", 0.9),
        (7, None, 1.0),
        (8, "exception", None),
    ]
    assert plain(results[0].params) == {
        "input_a_shape": [1, 32],
        "input_a_dtype": "ttnn.bfloat16",
        "input_a_memory_config": None,
        "scalar": 1.5,
    }
    saved_again = (
        "Results\n\n"
        + CSV.replace("test_name", "Test Name").replace(",7,", ",7.0,").replace("11079580", "1.1079580E+07")
        + ",,,,,,,\n"
    )
    path.write_text(saved_again, "utf-8-sig")
    os.utime(path, (1, 1))
    load(path)
    assert stored() == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"nightly": {\n"abc": {"shape": "[1', "line 2, column 18: the JSON ends too soon"),
        ("a.json", "[" * 200_000, "line 1, column 51: nested more than 50 deep"),
        ("a.json", "[" * 51 + "]" * 51, "line 1, column 51: nested more than 50 deep"),
        ("a.json", f"[\n{'1' * 5000}]", "line 2, column 1: a number has too many digits"),
        ("a.json", '{"name": "package"}', "neither a vectors_export nor"),
        (
            "a.json",
            json.dumps({"s": {"abc": {"p": "[" * 99}}}),
            "suite 's', vector abc: 'p': a value is nested",
        ),
        (
            "a.json",
            '{"s": {"abc": {"p": {"type": "a.MemoryConfig", "data": "x"}}}}',
            "vector abc: 'p': the data of",
        ),
        ("a.json", '[{"sweep_name": "m", "suite_name": "s", "status": "PASS"}]', "record 1: it has neither"),
        ("a.csv", CSV[:-20], "line 4: unexpected end of data"),
        ("a.csv", CSV.replace("11079580", "1.11E+07"), "line 2: data_seed must be a whole number"),
        ("a.csv", CSV.replace(",pass\n", ",\n"), "line 3: pass/fail is ''"),
        ("a.csv", CSV.replace("data_seed", "seed"), "line 1: the column data_seed"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_named_and_nothing_is_stored(name, text, message, exported, write_json, load, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError) as caught:
        load(write_json("good.json", suites(exported())), tmp_path / name)
    assert name in str(caught.value)
    assert message in str(caught.value)
    assert not (tmp_path / "db").exists()


ODD = st.sampled_from(
    ["", "\0", "\ud800", "'\\ud800'", "$a", "a.b", "0001-01-01", 10**400, -1, 1e308, float("nan")]
)
JUNK = st.recursive(
    ODD | st.none() | st.booleans() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ODD.map(str), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_field_may_be_wrong(data, exported, write_json, load):
    record = json.loads(json.dumps(new(exported(), metrics=None, config=None, card_type=None)))
    vector, before = exported(), old(exported(), device_perf=None, exception=None, user=None)
    oprun = {"host": "h", "card_type": "c", "tests": [record]}
    parts = [(before, [before]), (vector, suites(vector)), (oprun, oprun), (record, [record])]
    part, whole = data.draw(
        st.sampled_from([*parts, *((each, [record]) for each in record["op_params_set"][1:3])])
    )
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JUNK)
    with contextlib.suppress(InputError):
        path = write_json("a.json", whole)
        load(path)
        assert load(path)[0].new == 0


def test_a_huge_file_is_refused_unread(load, tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="over the limit"):
        load(tmp_path / "a.json")


@pytest.mark.parametrize("written", [123, 123.0, "123", "123.0"])
def test_a_seed_is_read_however_it_is_written(written, exported, write_json, load, stored):
    load(write_json("r.json", [new(exported(), config={"data_seed": written})]))
    assert repr(stored()[0][0].data_seed) == "123"


@pytest.mark.parametrize("written", [1.5, -1, 1e18, True, "nan", "seed"])
def test_a_seed_that_cannot_be_read_is_refused(written, exported, write_json, load):
    with pytest.raises(InputError, match=r"record 1: config\.data_seed must be"):
        load(write_json("r.json", [new(exported(), config={"data_seed": written})]))


@pytest.mark.parametrize("shape", [[1.0, 32.0], ["1", "32"]])
def test_numbers_written_another_way_keep_their_types(shape, exported, write_json, load, stored):
    record = new(exported())
    for param in record["op_params_set"]:
        if param.get("param_value_numeric") is not None:
            param["param_value_numeric"] = str(param["param_value_numeric"])
        if param["param_name"] == "shape":
            param["param_value_json"] = shape
    load(write_json("r.json", [record]))
    assert repr(plain(stored()[0][0].params)) == repr(PARAMS)


def test_text_that_looks_like_a_value_comes_back_as_text(project):
    values = ["16", 16, 16.0, "16.0", "1e3", "True", True, "None", None, "[1, 2]", [1, "2"], "'a'", "", "x"]
    project.sweep("m", f"parameters = {{'s': {{'k': {values}}}}}\ndef run(k): return True, ''")
    project("run")
    project("export", "results_export", "-o", "out")
    project("import", "out", "--store", "copy.db")
    before, after = (
        {each["vector_id"]: repr(each["params"]) for each in project.json("query", "detail", *store)}
        for store in ([], ["--store", "copy.db"])
    )
    assert after == before and len(before) == len(values)
