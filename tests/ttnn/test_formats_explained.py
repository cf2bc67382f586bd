"""`explain` on modules written for tt-metal's sweep framework, with ttnn-cpu as the perfect kernel."""

from msgspec.structs import replace

from opsweep.analysis.explain import explain_all
from opsweep.isolation import Template
from opsweep.model import Task, Vector
from opsweep.modules import find_folder
from opsweep.runner import Replayer
from opsweep.store import Filter, open_store
from opsweep.tenstorrent.tensix.recipes import RECIPES
from opsweep.values import dumps, vector_id

MODULE = """
    import torch, ttnn
    from tt_lib._internal.comparison_funcs import comp_pcc

    parameters = {"all": {"op": ["exp"], "width": [32], "ends": [(1, 3)], "stored": [False]}}

    def run(op, width, ends, stored, *, device):
        values = torch.empty(128, width).uniform_(*ends).bfloat16().float()
        tensor = ttnn.from_torch(values, dtype=ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT, device=device)
        expected = getattr(torch, op)(ttnn.to_torch(tensor) if stored else values)
        return comp_pcc(expected, ttnn.to_torch(getattr(ttnn, op)(tensor)), 0.999)
"""
CASES = {
    "input_rounding": ("exp", 128, (-88, 88), False),
    "output_rounding": ("reciprocal", 128, (-3, 3), True),
    "padding": ("reciprocal", 20, (1, 3), True),
    "unknown": ("exp", 32, (1, 3), True),
}


def test_each_cause(project):
    project.sweep("case", MODULE)
    folder = find_folder(project.root / "sweeps")
    texts = [
        dumps(dict(zip(("op", "width", "ends", "stored"), each, strict=True))) for each in CASES.values()
    ]
    with Template() as template:
        replayer = Replayer(template, folder, "case", "ttnn-cpu", workers=1)
        results = replayer.run(
            Task(Vector(vector_id("case", "all", each), "case", "all", each), 7) for each in texts
        )
        replayer.close()
        assert [each.failed for each in results] == [True, True, True, False]
        # What a card with a faulty kernel would have recorded. Without that card, nothing can confirm it.
        results[3] = replace(
            results[3], backend="ttnn", status="FAIL_ASSERT_EXCEPTION", kind="mismatch", pcc=0.4
        )
        found = explain_all(template, folder, results)
    assert [getattr(each, "cause", each) for each in found] == list(CASES)
    assert [each.perfect_kernel_passes for each in found] == [False, False, False, True]


COMPOSITE = """
    import torch, ttnn
    from tt_lib._internal.comparison_funcs import comp_pcc

    parameters = {"all": {"op": ["hypot_bw", "logaddexp2_bw"], "width": [128, 120]}}

    def run(op, width, *, device):
        dtypes = ttnn.bfloat16, ttnn.bfloat8_b, ttnn.bfloat16
        drawn = [torch.empty(128, width).uniform_(-100, 100) for _ in dtypes]
        place = {"layout": ttnn.TILE_LAYOUT, "device": device}
        given = [ttnn.from_torch(*each, **place) for each in zip(drawn, dtypes)]
        grad, a, b = (ttnn.to_torch(each).float() for each in given)
        op = getattr(ttnn, op)
        expected = ttnn.get_golden_function(op)(grad, a.requires_grad_(), b.requires_grad_())
        return min(comp_pcc(want, ttnn.to_torch(got), 0.999) for want, got in zip(expected, op(*given)))
"""


def test_a_composite_fails_through_its_steps_in_a_run_and_in_an_import(project):
    project.sweep("case", COMPOSITE)
    project("run", "--backend", "ttnn-cpu", "--workers", "1", status=1)
    folder = find_folder(project.root / "sweeps")
    with open_store(str(project.root / "results/opsweep.db")) as store, Template() as template:
        results = list(store.results(Filter()))
        imported = [replace(each, backend="ttnn", data_seed=None) for each in results[-1:]]
        found = explain_all(template, folder, [*results, *imported])
    assert [each.cause for each in found] == ["output_rounding"] * 5
    assert all("one fused kernel would pass" in each.summary for each in found)


def test_each_composite_scores_as_on_the_tensix_model(project):
    axes = {"op": list(RECIPES), "shape": [[32, 40]], "dtype": ["bfloat8_b"], "pcc": [0.99]}
    project.sweep("case", f"parameters = {{'all': {axes}}}")
    figures = {}
    for backend in "tensix", "ttnn-cpu":
        project("run", "--backend", backend, "--workers", "1", status=1)
        rows = project.json("query", "detail", "--backend", backend)
        figures[backend] = {each["params"]["op"]: each["pcc"] for each in rows if each["status"] != "NOT_RUN"}
    assert len(figures["ttnn-cpu"]) > 0.9 * len(RECIPES)
    assert figures["ttnn-cpu"] == {op: figures["tensix"][op] for op in figures["ttnn-cpu"]}
