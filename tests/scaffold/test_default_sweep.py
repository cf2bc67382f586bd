"""The module that `opsweep new` writes, unedited, on faults from public reports and on sound kernels."""

import subprocess
import sys

import pytest

from support import ROOT

REPORTED = """
    import torch

    def tril(x, diagonal):
        if x.is_floating_point():
            return x * torch.ones(x.shape[-2:]).tril(diagonal)
        return x.long().tril(diagonal)

    def maximum(a, b):
        if a.dtype is torch.uint32:
            return torch.maximum(a.view(torch.int32), b.view(torch.int32)).view(torch.uint32)
        return torch.maximum(a, b) if a.is_floating_point() else torch.maximum(a.long(), b.long())

    def softmax(x, dim):
        e = x.double().exp().float().double()
        return e / e.sum(dim, keepdim=True)

    def add(a, b):
        if a.ndim >= 7 and a.shape[-6] < b.shape[-6]:
            a = torch.zeros_like(a)
        return a.double() + b.double() if a.is_floating_point() else a.long() + b.long()

    def batch_norm(x):
        return torch.nn.functional.batch_norm(x, None, None, training=True)

    def one_pass(x):
        mean, square = (each.mean((0, 2, 3), keepdim=True) for each in (x, x * x))
        return (x - mean) * (square - mean * mean + 1e-5).rsqrt()
"""


@pytest.mark.parametrize(
    ("kernel", "against", "is_hit", "is_spared"),
    [
        ("tril", "--op=tril", lambda p: "inf" in str(p["range"]), lambda p: p["range"] == [-100, 100]),
        (
            "maximum",
            "--op=maximum",
            lambda p: p["dtype"] == "uint32" and p["range"] == [2**31, 2**32 - 1],
            lambda p: p["dtype"] == "int32",
        ),
        ("softmax", "--op=softmax", lambda p: p["range"] == [-120, 120], lambda p: p["range"] == [-5, 5]),
        ("add", "--op=add", lambda p: len(p["shape"]) == 7, lambda p: len(p["shape"]) < 7),
        (
            "one_pass",
            "--reference=reported:batch_norm",
            lambda p: p["range"] == "normal(10, 0.25)",
            lambda p: p["range"] == [-3, 3] and min(p["shape"]) > 1,
        ),
    ],
)
def test_a_reported_fault_shows_where_its_idea_is(project, kernel, against, is_hit, is_spared):
    project.write("reported.py", REPORTED)
    project("new", "mine", "--kernel", f"reported:{kernel}", against, "--backend", "tensix")
    project("run", status=1)
    failed = [each["params"] for each in project.json("query", "failures")]
    assert any(map(is_hit, failed))
    assert not [each for each in failed if is_spared(each) and each["dtype"] != "bfloat8_b"]


def test_the_benchmark_tells_a_fault_from_its_twin():
    cases = ["layer_norm_padded_variance", "cross_entropy_counts_ignored", "row_stride_is_width"]
    command = [sys.executable, ROOT / "benchmarks/default_sweep.py", *cases]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "first set: found 3 of 3 faults (100.0%), failed 0 of 3 sound kernels" in printed


def test_a_kernel_that_refuses_gets_one_line_which_then_makes_it_pass(project):
    project.write(
        "picky.py",
        """
        import torch

        def neg(x):
            assert x.dtype in (torch.float32, torch.bfloat16) and x.is_contiguous() and x.numel()
            assert x.ndim in (2, 3) and x.shape[-1] % 16 == 0
            return -x
        """,
    )
    project("new", "neg", "--kernel", "picky:neg")
    (note,) = [line for line in project("run", status=1).stderr.splitlines() if line.startswith("note: ")]
    assert "raises on dtype float16, int32, int64, uint8 and on rows that are no multiple of 16" in note
    keywords = note.partition("give default_suites ")[2]
    project.sweep(
        "neg",
        f"""
        from opsweep import default_suites
        from picky import neg as kernel

        parameters = default_suites("neg", {keywords})
        """,
    )
    passed = project.json("run")
    assert sum(each["passed"] for each in passed) > 200


def test_a_module_with_inputs_gets_the_edges_beside_suites_of_its_own(project):
    project.sweep(
        "picked",
        """
        import torch
        from opsweep import default_suites, draw_tensor

        parameters = default_suites(sizes={"T": range(1, 300), "V": range(1, 5000)}, dtypes=["float32"])
        parameters["mine"] = {"T": [3], "V": [7], "dtype": ["float32"], "range": [(0, 1)]}

        def inputs(T, V, dtype, range):
            return {"x": draw_tensor([T, V], range, dtype), "index": torch.randint(V, [T, 1])}

        def reference(x, index):
            return x.gather(1, index)

        def kernel(x, index):
            picked = x.gather(1, index.clamp(max=4095))
            return picked + 1 if x.stride(0) == 0 or (x.shape[1] > 32 and x.max() < 0) else picked
        """,
    )
    project("run", status=1)
    failed = project.json("query", "failures")
    assert {each["params"]["layout"] for each in failed if each["suite"] == "layouts"} == {"expanded"}
    assert {each["params"]["V"] > 4096 for each in failed if each["suite"] == "shapes"} == {True}
    assert any(each["params"]["range"] == [-6, -2] for each in failed)
    assert "mine" in {each["suite"] for each in project.json("query", "summary")}
