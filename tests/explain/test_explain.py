import numpy as np
import pytest
from msgspec.structs import replace

from opsweep.analysis.explain import explain, explain_all
from opsweep.analysis.explain.patterns import find_patterns

MODEL = 'backend = "tensix"\n'
BLOCKS = {"dtype": "bfloat8_b", "pcc": 0.999}


@pytest.mark.parametrize("op", ["exp", "exp2", "expm1", "ldexp"])
def test_exponentials_fail_through_their_inputs(sweep, op):
    vector = {"op": op, "shape": [256, 256], "dtype": "bfloat8_b", "range": (-100, 100), "pcc": 0.99}
    found = explain(*sweep(MODEL, vector | {"reference": "source"}))
    assert (found.cause, found.perfect_kernel_passes) == ("input_rounding", False)
    assert "a perfect kernel fails too" in found.summary
    assert "is stored as" in found.notes[0]
    assert (found.stages[-1].name, found.stages[-1].error) == ("kernel", 0)


@pytest.mark.parametrize("reference", ["stored", "source"])
def test_a_zero_that_storing_created_wipes_out_its_block(sweep, reference):
    vector = {"op": "reciprocal", "shape": [128, 128], "range": (-3, 3), "reference": reference}
    found = explain(*sweep(MODEL, vector | BLOCKS))
    assert found.cause == "output_rounding"
    assert "takes over the exponent" in found.notes[0]
    assert "input_a is zero" in found.notes[1]
    assert "storing it in bfloat8_b created the zero" in found.notes[1]
    assert len(found.block.elements) == 16
    assert found.worst[0] in found.block.elements


def test_a_zero_that_was_drawn_is_not_blamed_on_storing(sweep):
    vector = {"op": "reciprocal", "shape": [32, 32], "range": "special(1, 3, values=[0], share=0.01)"}
    assert explain(*sweep(MODEL, vector | BLOCKS)).notes[1] == "There, input_a is zero."


def test_ragged_rows_fail_through_padding(sweep):
    ops = ["reciprocal", "rdiv_bw", "hypot_bw", "div_bw"]
    vectors = [{"op": op, "shape": [32, width], "range": (1, 3)} | BLOCKS for op in ops for width in (7, 20)]
    found = explain_all(*sweep(MODEL, *vectors))
    assert [each.cause for each in found] == ["padding"] * 8
    assert all(each.patterns == ("output is all zero, reference is not",) for each in found[::2])
    assert "of 20 columns, only 16 to 19" in found[1].patterns
    assert found[1].block.padding == 12


def test_hypot_bw_fails_through_its_stored_steps(sweep):
    vector = {"op": "hypot_bw", "shape": [128, 128], "dtype": "bfloat16", "pcc": 0.999}
    for found in explain_all(
        *sweep(MODEL, *(vector | {f"input_{each}_dtype": "bfloat8_b"} for each in "ab"))
    ):
        assert (found.cause, found.output in (0, 1)) == ("output_rounding", True)
        assert found.summary.endswith("steps in bfloat8_b causes the error; one fused kernel would pass.")
        assert found.fused_kernel_passes
        assert "One kernel that stores only the result passes" in found.notes[-1]


def test_a_kernel_that_returns_zeros_is_at_fault(sweep):
    source = MODEL + "def kernel(a, dim):\n    return a.sum(dim, keepdim=True) * 0"
    vector = {
        "op": "sum",
        "shape": [64, 64],
        "dim": -2,
        "dtype": "bfloat8_b",
        "memory_config": "height_sharded",
    }
    template, folder, result = sweep(source, vector, device="blackhole")
    assert result.message.startswith("output is all zero, reference is not")
    found = explain(template, folder, result)
    assert (found.cause, found.perfect_kernel_passes) == ("kernel", True)
    assert found.patterns == ("output is all zero, reference is not",)


def test_nan_from_89_up_is_the_kernels(sweep):
    source = "def kernel(a):\n    return a.exp().masked_fill(a >= 89, float('nan'))"
    found = explain(
        *sweep(source, {"op": "exp", "shape": [64, 64], "dtype": "bfloat16", "range": (-100, 100)})
    )
    assert (found.cause, found.perfect_kernel_passes) == ("kernel", True)
    assert "wrong exactly where a is 89 or more" in found.patterns
    assert any(each.startswith("non-finite") and "are NaN" in each for each in found.patterns)
    assert [each.name for each in found.stages] == ["input_rounding", "output_rounding", "kernel"]
    assert (found.stages[-1].error, found.stages[-1].non_finite > 100) == (None, True)
    assert found.worst[0].inputs["a"] >= 89


def test_a_bad_kernel_is_neither_excused_nor_convicted_by_a_check_that_none_passes(sweep):
    source = MODEL + "def kernel(a):\n    return -3 / a"
    found = explain(*sweep(source, {"op": "reciprocal", "shape": [32, 20], "range": (1, 3)} | BLOCKS))
    assert (found.cause, found.perfect_kernel_passes) == ("unknown", False)
    assert "adds more error than storing does" in found.summary


def test_integers_malformed_results_and_exceptions(sweep):
    source = """
        def kernel(a):
            if len(a) == 3:
                raise RuntimeError("no kernel for this")
            return 1 - a if len(a) == 1 else a[0]
    """
    vectors = [
        {"op": "neg", "shape": [rows, 9], "dtype": "int64", "range": (2**60, 2**61)} for rows in (1, 2, 3)
    ]
    off, malformed, raised = explain_all(*sweep(source, *vectors))
    assert {each.cause for each in (off, malformed, raised)} == {"kernel"}
    assert off.patterns[0] == "wrong in 9 of 9 elements (100%)"
    assert "shape is [9]" in malformed.notes[0]
    assert raised.notes == ("It raised: RuntimeError: no kernel for this",)


def test_a_result_from_a_card_is_explained_without_ttnn_or_the_card(sweep):
    vectors = [{"op": "reciprocal", "shape": [32, width], "range": (1, 3)} | BLOCKS for width in (20, 32)]
    template, folder, results = sweep(MODEL, *vectors)
    on_card = {"backend": "ttnn", "status": "FAIL_ASSERT_EXCEPTION", "kind": "mismatch", "pcc": 0.5}
    found = explain_all(template, folder, [replace(each, **on_card) for each in results])
    assert [(each.cause, each.reproduced) for each in found] == [("padding", None), ("unknown", None)]
    assert found[0].notes[-1] == "The kernel was not replayed."
    assert found[1].summary.startswith("A perfect kernel passes, but this one could not be replayed")
    # The padding costs far less than this card lost.
    far_worse = replace(results[0], **on_card | {"pcc": -1.0})
    assert explain(template, folder, far_worse).cause == "unknown"
    (unseeded,) = explain_all(template, folder, [replace(results[0], **on_card, data_seed=None)])
    assert (unseeded.cause, "drawn afresh" in unseeded.notes[-2]) == ("padding", True)


def test_running_out_of_l1_leaves_nothing_to_explain(sweep):
    template, folder, result = sweep(MODEL, {"op": "neg", "shape": [8192, 8192], "memory_config": "l1"})
    for status in "FAIL_L1_OUT_OF_MEM", "XFAIL":
        found = explain(template, folder, replace(result, status=status))
        assert (found.cause, "ran out of memory" in found.summary) == ("unknown", True)


def test_a_crash_must_come_back_and_a_new_one_costs_only_its_own_answer(sweep, project):
    source = "import os\ndef kernel(a):\n    return os.abort() if len(a) in {} else 2 * a"
    vectors = [{"op": "identity", "shape": [rows, 8]} for rows in (1, 2, 3)]
    template, folder, results = sweep(source.format([1]), *vectors)
    file = project.root / "sweeps/case.py"
    file.write_text(file.read_text().replace("in [1]", "in [1, 2]"))
    crashed, crashes_now, doubled = explain_all(template, folder, results)
    assert (crashed.cause, crashed.notes[0][:10]) == ("kernel", "It crashed")
    assert (crashes_now.cause, "SIGABRT" in crashes_now.summary) == ("unknown", True)
    assert "the wrong elements are about 2 times the reference" in doubled.patterns
    file.write_text(file.read_text().replace("in [1, 2]", "in []"))
    assert explain(template, folder, results[0]).cause == "unknown"


def test_a_replay_that_hangs_ends_in_time(sweep, project):
    template, folder, result = sweep("def kernel(a):\n    return -a", {"op": "identity", "shape": [8]})
    file = project.root / "sweeps/case.py"
    file.write_text(file.read_text().replace("return -a", "while True: pass"))
    found = explain(template, folder, result, timeout=0.5)
    assert (found.cause, "took more than" in found.summary) == ("unknown", True)


def test_a_changed_module_gets_a_clear_message(sweep, project):
    arguments = sweep("def kernel(a):\n    return -a", {"op": "identity", "shape": [8]})
    file = project.root / "sweeps/case.py"
    file.write_text(file.read_text().replace("return -a", "return a * 50"))
    assert "has changed" in explain(*arguments).notes[-1]
    file.write_text(file.read_text().replace("return a * 50", "return a"))
    found = explain(*arguments)
    assert (found.cause, "passes now" in found.summary) == ("unknown", True)
    file.unlink()
    found = explain(*arguments)
    assert (found.cause, "unknown module 'case'" in found.summary) == ("unknown", True)


def test_a_module_with_its_own_run_is_explained_through_its_comparison(sweep):
    source = """
        import torch, opsweep

        def run(fault):
            a = torch.linspace(-0.07, 0.09, 4096).reshape(64, 64)
            got = a.cos().bfloat16()
            if fault == "tile":
                got[32:, 32:] = 0
            if fault == "opaque":
                return False, "no"
            return opsweep.compare(a.double().cos(), got, pcc=0.99 if fault == "none" else None, inputs=[a])
    """
    tile, none, opaque = explain_all(
        *sweep(source, *({"fault": each} for each in ("tile", "none", "opaque")))
    )
    assert (tile.cause, "last tile only" in tile.patterns) == ("kernel", True)
    assert (none.cause, none.perfect_kernel_passes) == ("output_rounding", False)
    assert none.patterns == ("no element is off by more than its format's rounding",)
    assert (opaque.cause, "opsweep.compare" in opaque.notes[-1]) == ("unknown", True)


@pytest.mark.parametrize(
    ("where", "spoil", "pattern"),
    [
        (np.s_[1, 5], lambda x: x + 7, "one row only: [1, 5]"),
        (np.s_[1, 5], lambda x: x + 7, "the wrong elements are about +7 off the reference"),
        (np.s_[..., 3], np.negative, "one column only: 3"),
        (np.s_[..., 3], np.negative, "the wrong elements are about -1 times the reference"),
        (np.s_[0, :32, 32:64], np.ones_like, "one tile only: from row 0, column 32 of matrix 0"),
        (np.s_[0, :32, 32:64], np.ones_like, "the wrong elements are all 1"),
        (np.s_[1, 32:, 64:], np.zeros_like, "last tile only"),
        (np.s_[:, 32:], np.tanh, "of 40 rows, only 32 to 39"),
        (np.s_[:, 32:], np.tanh, "the wrong elements are all too small"),
    ],
)
def test_patterns(where, spoil, pattern):
    expected = np.random.default_rng(0).normal(size=(2, 40, 70))
    got = expected.copy()
    got[where] = spoil(got[where])
    assert pattern in find_patterns(got != expected, got, expected, {})


def test_scattered_errors_have_no_pattern():
    random = np.random.default_rng(0)
    expected, noise = random.normal(size=(2, 4, 64, 64))
    wrong = random.random(expected.shape) < 0.002
    assert len(find_patterns(wrong, expected + wrong * noise, expected, {"a": expected})) == 1


def test_the_command(project):
    axes = {"op": ["reciprocal"], "shape": [[32, 16], [32, 20]], "dtype": ["bfloat8_b"], "range": [(1, 3)]}
    project.sweep("ragged", f"{MODEL}parameters = {{'all': {axes}}}")
    project("run", status=1)
    record = project.json("explain")
    assert (record["cause"], record["params"]["shape"], record["perfect_kernel_passes"]) == (
        "padding",
        [32, 20],
        False,
    )
    text = project("explain", "--vector-id", record["vector_id"][:6]).stdout
    assert all(each in text for each in ("not a multiple of 16", "Worst elements", "12 places of padding"))
    assert "no result that matches" in project.error("explain", "--data-seed", "1")
    assert "is PASS" in project.error("explain", "--where", "shape=[32,16]")
    assert "did you mean" in project.error("explain", "--device", "blakhole")
    project.sweep(
        "typo", "parameters = {'all': {'op': ['neg'], 'shape': [[4]]}}\ndef kernel(x): return tourch.neg(x)"
    )
    project("run", "--module-name", "typo", status=2)
    record = project.json("explain", "--module-name", "typo")
    assert (record["cause"], "tourch" in record["summary"]) == ("module", True)
