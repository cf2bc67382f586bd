"""On Tenstorrent's backends, `arithmetic` comes with the setting that would pass."""

from opsweep.analysis.explain import explain, explain_all

MODEL = 'backend = "tensix"\n'
MATMUL = {"op": "matmul", "shape": [32, 2048], "dtype": "bfloat16"}


def test_the_cheapest_setting_that_passes_is_named(sweep):
    advice = {
        "fp32_dest_acc_en=True.": MATMUL | {"range": (0, 1), "pcc": 0.99, "math_fidelity": "LoFi"},
        "is math_fidelity=HiFi3, fp32_dest_acc_en=True.": MATMUL
        | {"output_dtype": "float32", "fp32_dest_acc_en": False, "atol": 0.015},
        "is fast_and_approximate_mode=False.": MATMUL | {"op": "add", "ulp": 0.5},
        "No setting would pass.": MATMUL | {"dtype": "float32", "atol": 1e-4},
    }
    for found, ending in zip(explain_all(*sweep(MODEL, *advice.values())), advice, strict=True):
        assert (found.cause, found.perfect_kernel_passes) == ("arithmetic", True)
        assert found.notes[-1].endswith(ending)


def test_a_kernel_that_falls_back_to_one_phase(sweep):
    """tt-metal 55889, with a kernel that cuts its operands and then adds in float32."""
    kernel = """
import torch

def cut(values, bits):
    return (values.float().view(torch.int32) & -1 << 24 - bits).view(torch.float32)

def kernel(a, b):
    return cut(a, 7) @ cut(b, 5)
"""
    found = explain(*sweep(MODEL + kernel, MATMUL | {"shape": [64, 256], "core_grid": (8, 8)}))
    assert found.cause == "arithmetic"
    assert found.summary.startswith("The matrix unit, at LoFi")
    assert "would pass is math_fidelity=HiFi2" in found.notes[-1]
