"""`explain` on modules written for tt-metal's sweep framework, with ttnn-cpu as the perfect kernel."""

from msgspec.structs import replace

from opsweep.analysis.explain import explain_all
from opsweep.isolation import Template
from opsweep.model import Task, Vector
from opsweep.modules import find_folder
from opsweep.runner import Replayer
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
    "kernel": ("exp", 32, (1, 3), True),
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
        # What a card with a faulty kernel would have recorded. It is explained without that card.
        results[3] = replace(
            results[3], backend="ttnn", status="FAIL_ASSERT_EXCEPTION", kind="mismatch", pcc=0.4
        )
        found = explain_all(template, folder, results)
    assert [getattr(each, "cause", each) for each in found] == list(CASES)
    assert [each.perfect_kernel_passes for each in found] == [False, False, False, True]
