"""JAX's and ONNX Runtime's kernels, judged with no tolerance.

They run in processes of their own: once JAX has started its threads, a fork in another test could hang.
"""

import re
from importlib.util import find_spec

import pytest

from support import ROOT, require

SWEEP = """
    import jax
    import jax.numpy as jnp
    import torch

    ONE = jnp.ones((), "int8")  # starts JAX's threads when the module is imported
    parameters = {
        "nightly": {
            "shape": [[4, 4096]],
            "dtype": ["float32", "bfloat16", "float16"],
            "name": ["cumsum", "softmax"],
            "widened": [False, True],
        },
    }

    def kernel(x, name, widened):
        x = jnp.from_dlpack(x) * ONE
        op = {"cumsum": jnp.cumsum, "softmax": jax.nn.softmax}[name]
        return op(x.astype("float32") if widened else x, axis=-1).astype(x.dtype)

    def inputs(shape):
        return {"x": torch.randn(shape)}

    def reference(x, name):
        return getattr(x, name)(-1)
"""


@pytest.fixture(autouse=True)
def _libraries():
    for name in ("jax", "onnx", "onnxruntime"):
        require(find_spec(name), name)


def test_only_the_kernels_that_round_each_step_to_16_bits_fail(project):
    printed = project.finish(project.python(ROOT / "benchmarks/other_libraries.py", "--quick")).stdout
    assert re.search(r"^\d+ of 96 cases pass$", printed, re.MULTILINE)
    assert set(re.findall(r"^- (.*?16|.*?32) ", printed, re.MULTILINE)) == {
        f"JAX {op} {dtype}" for op in ("cumsum", "softmax") for dtype in ("bfloat16", "float16")
    }


def test_jax_runs_in_forked_workers_and_passes_where_it_works_in_float32(project):
    project.sweep("on_jax", SWEEP)
    project("run", "--workers", "2", status=1)
    results = project.json("query", "detail")
    assert len(results) == 12
    for each in results:
        sound = each["params"]["widened"] or each["params"]["dtype"] == "float32"
        assert each["kind"] == (None if sound else "mismatch"), each
