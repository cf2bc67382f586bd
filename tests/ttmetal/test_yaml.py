import csv
import json
import os

import pytest
import torch

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.errors import InputError
from opsweep.ops import CATALOG
from opsweep.tenstorrent.ttmetal.yaml_sweeps import ops, read_cases
from opsweep.values import loads, vector_id

SWEEP = """\
test-list:
  - eltwise-add:
      shape:
        start-shape: [1, 1, 32, 32]
        end-shape: [2, 3, 96, 96]
        interval: [1, 1, 32, 32]
        num-shapes: 2
        num-samples: 4
      datagen:
        function: gen_rand
        args: {low: -100, high: 100}
      comparison:
        function: comp_pcc
      args-gen: gen_dtype_layout_device
      args:
        data-layout: ["TILE"]
        data-type: ["BFLOAT16", "BFLOAT8_B"]
        buffer-type: ["DRAM", "L1"]
        out-buffer-type: ["DRAM"]
      output-file: add_sweep.csv
      env:
"""


GOLDEN = [
    ([2, 2, 32, 64], 13587334),
    ([2, 2, 64, 32], 9456908),
    ([1, 1, 64, 32], 3313947),
    ([1, 3, 64, 64], 11871267),
]
"""The first shape and the data seed of each case, as tt-metal's own runner makes them of SWEEP."""


@pytest.fixture
def cases(tmp_path):
    def read(*changes, text=SWEEP, **options):
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "add.yaml").write_text(text)
        return read_cases(tmp_path / "add.yaml", **options)

    return read


def test_shapes_and_seeds_are_those_of_tt_metals_runner(cases):
    found = cases()
    assert [(case.shapes[0], case.data_seed) for case in found] == GOLDEN
    vector = found[0].vector
    assert vector.id == vector_id("yaml.add", "eltwise-add", vector.params)


def test_the_seed_gives_the_tensors_of_a_unit_test(cases):
    (case, *_) = cases()
    call = trial.draw(trial.plan(loads(case.vector.params), case.data_seed))
    torch.manual_seed(case.data_seed)
    for operand in call.operands:
        assert torch.equal(operand.drawn, torch.empty(case.shapes[0]).uniform_(-100, 100))


def test_all_shapes_and_all_args(cases):
    found = cases(("num-samples: 4", "args-sampling-strategy: all"))
    assert len({case.vector.id for case in found}) == len(found) == (2 * 3 * 3 * 3) * 4**2


def test_sanitizing_drops_what_cannot_be_stored(cases):
    found = cases(('["TILE"]', '["ROW_MAJOR"]'), ("num-samples: 4", "num-samples: 30"))
    assert {each.dtype for case in found for each in case.setup.inputs} == {"BFLOAT16"}


@pytest.mark.parametrize(
    ("name", "generator", "method", "expected"),
    [
        ("bcast-mul-h", "dtype_layout_device", "bcast_h", {"op": "mul"}),
        ("ttnn-max", "min_max_dim_args", "default", {"op": "max", "keepdim": False}),
        ("ttnn-eltwise-max", "dtype_layout_device", "default", {"op": "maximum"}),
        ("ttnn-pow", "dtype_layout_device", "default", {"op": "pow_tensor"}),
        ("clamp-max-bw", "scalar_args", "default", {"op": "clamp_bw", "min": None}),
        ("transpose-nw", "dtype_layout_device", "default", {"op": "transpose", "dim0": 0, "dim1": 3}),
        ("stats-var_hw", "dtype_layout_device", "default", {"op": "var", "dim": (2, 3), "correction": 1}),
        ("concat", "concat_args", "concat", {"op": "concat"}),
        ("reshape", "reshape_args", "default", {"op": "reshape"}),
        ("permute", "permute_args", "default", {"op": "permute"}),
        ("pad", "pad_args", "default", {"op": "pad"}),
        ("eltwise-polyval", "polyval_args", "default", {"op": "polyval"}),
    ],
)
def test_names_mean_their_ops(name, generator, method, expected, cases):
    (case, *_) = cases(
        ("eltwise-add", name),
        ("dtype_layout_device", generator),
        ("num-shapes: 2", f"num-shapes: 2\n        method: {method}"),
        ("start-shape: [1, 1, 32, 32]", "start-shape: [1, 1, 32, 64]"),
        (', "BFLOAT8_B"', ""),
        *[("low: -100, high: 100", "low: 1, high: 3")] * (name == "ttnn-pow"),
        ("      output-file", f"      sanitize-args: {method != 'bcast_h'}\n      output-file"),
    )
    params = loads(case.vector.params)
    assert expected.items() <= params.items()
    assert trial.run_trial(params, case.data_seed, get_backend("tensix"), None).status == "PASS"


def test_every_name_means_an_op_of_the_catalog():
    assert {name for name, _ in (ops._MEANINGS | ops._BY_FULL_NAME).values()} <= CATALOG.keys()


@pytest.mark.parametrize(
    ("datagen", "holds"),
    [
        ("gen_bin, args: {probabilityones: 0.25}", lambda x: x.mean() == 0.25 and x.unique().numel() == 2),
        ("gen_checkerboard", lambda x: x[..., 0, 0].equal(-x[..., 0, 1]) and x.abs().unique().numel() == 1),
        ("gen_rand_symmetric, args: {low: 5, high: 6}", lambda x: x.abs().min() >= 5 and x.min() < 0),
        ("gen_rand_inf", lambda x: x.isnan().any() and x.isposinf().any() and x.isneginf().any()),
        ("gen_rand_infinite", lambda x: x.isinf().any() and not x.isnan().any()),
        ("gen_rand_along_dim, args: {dim: -2}", lambda x: x.mean(-2).std() > 2 * x.mean(-1).std()),
        ("gen_rand_exclude_range, args: {excluderange: [1, 99]}", lambda x: (x - 50).abs().min() >= 49),
    ],
)
def test_datagen(datagen, holds, cases):
    usual = "datagen:\n        function: gen_rand\n        args: {low: -100, high: 100}"
    (case, *_) = cases((usual, f"datagen: {{function: {datagen}}}"))
    assert holds(trial.draw(trial.plan(loads(case.vector.params), 1)).operands[0].drawn)


def test_env_is_an_axis_and_is_set_only_while_the_op_runs(cases, monkeypatch):
    found = cases(("env:", 'env: {TT_SLOW: ["1", ""]}'), env={"TT_OTHER": "1"})
    assert [case.env for case in found] == [{"TT_SLOW": "1"}] * 4 + [{"TT_SLOW": ""}] * 4
    monkeypatch.setenv("TT_SLOW", "before")
    backend, seen = get_backend("tensix"), []
    execute = backend.execute
    backend.execute = lambda *given: seen.append(os.environ.get("TT_SLOW")) or execute(*given)
    for case in found[3:5]:
        trial.run_trial(loads(case.vector.params), 0, backend, None)
    assert (seen, os.environ["TT_SLOW"]) == (["1", None], "before")


BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("eltwise-add", "complex-mul"), "line 2, complex-mul: opsweep has no op complex_mul"),
        (("eltwise-add", "eltwise-ones"), "opsweep has no op ones"),
        (("eltwise-add", "eltwise-elu"), "elu needs the argument 'alpha'"),
        (("eltwise-add", "eltwise-mac"), "mac takes 3 tensors, but `shape` gives 2"),
        (("gen_rand", "gen_rand_complex"), "no datagen function gen_rand_complex"),
        (("comp_pcc", "comp_using_plot"), "no comparison function comp_using_plot"),
        (("gen_dtype_layout_device", "gen_conv2d_args"), "no args-gen gen_conv2d_args"),
        (("num-samples", "num-sample"), "did you mean 'num-samples'"),
        (("BFLOAT8_B", "BFLOAT8B"), "did you mean 'BFLOAT8_B'"),
        (("num-samples: 4", "num-samples: 2000000000"), "over the limit of 500,000"),
        (("interval: [1, 1, 32, 32]", "interval: 0"), "line 3, column 7: Expected `int` >= 1"),
        (("[2, 3, 96, 96]", "[2, 3, 96, 96"), "line 6, column 17"),
        (("env:", "env: {LD_PRELOAD: x}"), "may set only TT"),
        (("env:", "env: !!python/object/apply:os.getcwd []"), "could not determine a constructor"),
        (("env:", "env: " + "[" * 99 + "]" * 99), "nested more than 50 deep"),
        (("env:", "env: &a [*a]"), "counting what aliases repeat"),
        (("test-list:", BOMB + "test-list:"), "counting what aliases repeat"),
        (("test-list:", "#" * 2**20), "over the limit of 1,048,576"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(change, message, cases):
    with pytest.raises(InputError) as caught:
        cases(change)
    assert "add.yaml" in str(caught.value)
    assert message in str(caught.value)


def test_a_sweep_runs_to_a_csv_and_its_failures_can_be_followed_up(project):
    strict = SWEEP.replace("comp_pcc", "comp_equal").replace("add_sweep", "../strict")
    project.write("in/add.yaml", SWEEP)
    project.write("in/strict.yaml", strict)
    project.write("in/other.yaml", SWEEP.replace("eltwise-add", "tilize"))
    project.write("out/add_sweep.csv", "from a card")
    assert "opsweep has no op tilize" in project.error("run", "-i", "in", "-o", "out", "--workers", 1)
    assert (project.root / "out/add_sweep.1.csv").read_text() == "from a card"
    rows = {
        name: list(csv.DictReader((project.root / f"out/{name}.csv").open()))
        for name in ("add_sweep", "strict")
    }
    assert (
        ",".join(rows["strict"][0])
        == "test_name,input_shapes,args,data_seed,env_vars,status,test_output,pass/fail"
    )
    assert [(json.loads(row["input_shapes"])[0], int(row["data_seed"])) for row in rows["strict"]] == GOLDEN
    assert [{row["pass/fail"] for row in each} for each in rows.values()] == [{"pass"}, {"fail"}]

    (project.root / "out/strict.csv").unlink()
    project("run", "--resume", status=2)
    assert list(csv.DictReader((project.root / "out/strict.csv").open())) == rows["strict"]

    seed = ["--data-seed", GOLDEN[1][1]]
    assert [each["vectors"] for each in project.json("run", "-i", "in/add.yaml", *seed, "--dry-run")] == [1]
    project("repro", *seed, "--module-name", "yaml.strict", "-o", "test_it.py")
    assert "1 failed" in project.pytest("test_it.py", status=1).stdout

    project("import", "out/strict.csv")
    ran, imported = project.json("query", "failures", *seed)
    assert imported["module"] == "csv.eltwise-add"
    assert [imported[name] for name in ("pcc", "atol", "backend")] == [ran["pcc"], ran["atol"], "tensix"]
