"""No cause is stated without the experiment that shows it."""

from msgspec.structs import replace

from opsweep.analysis.explain import explain, explain_all
from opsweep.analysis.signature import judged_by_pcc

MATMUL = """
    import torch

    def inputs(K, dtype, positive):
        make = torch.rand if positive else torch.randn
        return {"a": make(12, K).to(getattr(torch, dtype)), "b": make(K, 20).to(getattr(torch, dtype))}

    def reference(a, b):
        return torch.einsum("mk,kn->mn", a, b).relu() * 2

    def cut(x, bits):
        return (x.view(torch.int32) >> bits << bits).view(torch.float32)

    def kernel(a, b, fault):
        dtype, a, b = a.dtype, a.float(), b.float()
        if fault == "tf32":
            a, b = cut(a, 13), cut(b, 13)
        if fault == "nine bits":
            a, b = cut(a, 14), cut(b, 14)
        total = torch.zeros(12, 20)
        for k in range(0, len(b) - (fault == "short") * 32, 32):
            total += a[:, k : k + 32] @ b[k : k + 32]
            if fault == "accumulator":
                total = total.to(dtype).float()
        total *= {"scaled": 1 - 7e-4, "shrunk": 1 - 3e-3}.get(fault, 1)
        if fault == "noise":
            total += torch.randn(12, 20, generator=torch.Generator().manual_seed(0)) * 0.3
        return (cut(total, 16) if fault == "truncation" else total).relu().to(dtype) * 2
"""


def matmuls(sweep, *cases):
    vectors = [
        {
            "K": 1024,
            "fault": fault,
            "dtype": dtype,
            "positive": positive,
            "ulp": None if dtype == "float32" else 0.6,
        }
        for fault, dtype, positive in cases
    ]
    return explain_all(*sweep(MATMUL, *vectors))


def test_coarse_arithmetic_is_recognised_in_a_users_kernel(sweep):
    tf32, biased, brain, half, truncation = matmuls(
        sweep,
        ("tf32", "float32", False),
        ("tf32", "float32", True),
        ("accumulator", "bfloat16", False),
        ("accumulator", "float16", True),
        ("truncation", "bfloat16", True),
    )
    assert [each.cause for each in (tf32, biased, brain, half, truncation)] == [*["arithmetic"] * 4, "kernel"]
    assert "TF32" in tf32.summary and "TF32" in biased.summary and "toward zero" in tf32.notes[0]
    assert "accumulator, in bfloat16" in brain.summary and "accumulator, in float16" in half.summary
    assert "every 32 terms" in brain.notes[0]
    assert brain.stages[-1].error < brain.stages[-2].error / 4
    assert "truncates" in truncation.summary


def test_faults_that_only_resemble_those_are_not(sweep):
    found = matmuls(
        sweep,
        ("scaled", "float32", True),  # the bias of TF32
        ("nine bits", "float32", False),
        ("shrunk", "bfloat16", True),  # the bias of truncation
        ("noise", "bfloat16", False),  # the error of the accumulator
        ("short", "bfloat16", True),
    )
    assert [each.summary for each in found] == ["The kernel is at fault; a perfect kernel passes."] * 5
    worst = found[-1].worst[0]
    row, column = worst.index
    assert {name: each.index for name, each in worst.regions.items()} == {
        "a": f"[{row}, :]",
        "b": f"[:, {column}]",
    }
    assert worst.regions["a"].size == 1024 and 0 <= worst.regions["a"].low < worst.regions["a"].high <= 1


def test_a_sum_in_16_bits_and_an_op_without_a_slope(sweep):
    source = """
        import functools, torch

        def kernel(x, dim):
            return functools.reduce(torch.add, x.split(1, dim)) if len(x) == 40 else x.argmin(dim, True)
    """
    vector = {"op": "sum", "shape": [40, 300], "dim": -1, "dtype": "bfloat16"}
    summed, picked = explain_all(*sweep(source, vector, vector | {"op": "argmax", "shape": [8, 9]}))
    assert (summed.cause, "after every term" in summed.notes[0]) == ("arithmetic", True)
    assert [each.index for each in picked.worst[0].regions.values()] == ["[:, :]"]


def test_a_backend_supplies_its_own_arithmetic(sweep):
    source = """
        from opsweep.backends import Arithmetic
        from opsweep.backends.torch import TorchBackend

        def kernel(x):
            return -(x * 4).round() / 4

        def models(self, call, formats):
            x = call.operands[0].stored
            yield Arithmetic("Counting in halves", [-(x * 2).round() / 2])
            yield Arithmetic("Counting in quarters", [kernel(x)])

        TorchBackend.arithmetic = models
    """
    found = explain(*sweep(source, {"op": "neg", "shape": [5]}))
    assert (found.cause, found.summary.startswith("Counting in quarters causes")) == ("arithmetic", True)


def test_an_exception_must_come_back_and_be_the_kernels(sweep, project):
    source = """
        def kernel(x):
            if len(x) == 1:
                return x.negatve()
            if len(x) == 2:
                return {"fast": x}["quick"]
            raise RuntimeError("no room" if len(x) == 3 else "CUDA out of memory")
    """
    template, folder, results = sweep(source, *({"op": "neg", "shape": [size]} for size in (1, 2, 3, 4)))
    found = explain_all(template, folder, results)
    assert [each.cause for each in found] == ["module", "unknown", "kernel", "unknown"]
    assert "did you mean 'negative'" in found[0].summary
    file = project.root / "sweeps/case.py"
    file.write_text(file.read_text().replace('"no room"', "roomm"))
    changed = explain(template, folder, results[2])
    assert (changed.cause, changed.reproduced, "roomm" in changed.summary) == ("unknown", False, True)
    imported = replace(results[2], message="name 'roomm' is not defined", trace="")
    assert explain(template, folder, imported).cause == "module"


def test_a_run_that_keeps_its_kernel_to_itself_convicts_none(sweep):
    source = """
        import os, torch, opsweep

        def run(how):
            if how == "crashes":
                os.abort()
            if how == "asserts":
                opsweep.assert_close(torch.zeros(4), torch.ones(4))
            opsweep.compare(torch.zeros(4), torch.ones(4))
            raise ValueError("something else")
    """
    found = explain_all(*sweep(source, *({"how": each} for each in ("crashes", "asserts", "raises"))))
    assert [each.cause for each in found] == ["unknown", "kernel", "unknown"]


def test_a_pcc_beside_the_figure_that_decided_is_not_low(sweep):
    said = {
        "0.93": True,
        "Max ATOL Delta: 4.6, Max RTOL Delta: 2, PCC: 0.998, PCC check failed": True,
        "Max ATOL Delta: 4.6, Max RTOL Delta: 2, PCC: 0.9999, Allclose check failed": False,
        "Max ATOL Delta: 4.6, Max RTOL Delta: 2, PCC: 0.9999": False,
    }
    *_, results = sweep("def run(message): return False, message", *({"message": each} for each in said))
    assert list(map(judged_by_pcc, results)) == list(said.values())


def test_an_integer_result_of_mixed_operands_has_a_perfect_kernel(sweep):
    source = """
        backend = "tensix"
        def kernel(a, b): return a
    """
    vector = {"op": "maximum", "shape": [8], "input_a_dtype": "uint32", "input_b_dtype": "bfloat16"}
    found = explain(*sweep(source, vector | {"input_a_range": (1, 9), "input_b_range": (128, 128)}))
    assert (found.cause, found.perfect_kernel_passes) == ("kernel", True)
