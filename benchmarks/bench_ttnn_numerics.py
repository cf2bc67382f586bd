"""Comparison, block-float conversion and a whole suite, beside ttnn's own helpers. One thread each."""

import os
import time
from collections.abc import Iterator
from functools import partial
from itertools import product

from harness import ROOT, Row, Setting, best, versus

SIDES = {"tiny": (32, 32), "typical": (1024, 1024), "large": (10, 1024, 1024)}
COMPARE_GOALS, ROUND_TRIP_GOALS = {"tiny": 8, "typical": 40}, {"tiny": 1, "typical": 8}
SUITE = "eltwise.binary_backward.hypot_bw.hypot_bw"


def measure(setting: Setting) -> Iterator[Row]:
    os.environ["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(
        ROOT / "framework/opsweep/tenstorrent/ttnn_cpu/cluster.yaml"
    )
    os.environ["TT_LOGGER_LEVEL"] = "FATAL"
    import torch
    from tt_lib._internal.comparison_funcs import comp_pcc

    from opsweep import compare, quantize

    torch.set_num_threads(1)
    torch.manual_seed(0)
    for size in setting.sizes:
        exact = torch.randn(SIDES[size], dtype=torch.float64)
        single, label = exact.float(), "x".join(map(str, SIDES[size]))
        one_ulp_off = torch.where(torch.rand(exact.shape) < 0.1, torch.nextafter(single, 2 * single), single)
        pairs = {
            "float32 against bfloat16": (single, single.bfloat16(), "bfloat16"),
            "float64 against bfloat16": (exact, exact.bfloat16(), "bfloat16"),
            "float64 against float32": (exact, single, "float32"),
            "float64 against float32, a tenth 1 ULP off": (exact, one_ulp_off, "float32"),
            "float64 against bfloat8_b": (exact, quantize(exact, "bfloat8_b"), "bfloat8_b"),
        }
        for name, (expected, actual, dtype) in list(pairs.items())[: 2 if size == "large" else None]:
            ours, theirs = (
                best(partial(compare, expected, actual, dtype)),
                best(partial(comp_pcc, expected, actual)),
            )
            yield versus("compare", f"{label}, {name}", ours, "ttnn", theirs, COMPARE_GOALS.get(size, 0))
        for name, values in {label: single, f"{label}, less a column": single[..., 1:].contiguous()}.items():
            ours, theirs = (
                best(partial(quantize, values, "bfloat8_b")),
                best(partial(_stored, values, "bfloat8_b")),
            )
            yield versus("bfloat8_b round trip", name, ours, "ttnn", theirs, ROUND_TRIP_GOALS.get(size, 0))
    if "typical" in setting.sizes:
        yield _suite()


def _stored(values, dtype):
    import ttnn

    tensor = ttnn.from_torch(values, dtype=getattr(ttnn, dtype), layout=ttnn.TILE_LAYOUT)
    return ttnn.to_torch(tensor).float()


def _plain_vector(params, seed):
    """The same work as the model: store the inputs and each of the nine steps, and judge both outputs."""
    import torch
    from tt_lib._internal.comparison_funcs import comp_pcc

    torch.manual_seed(seed)
    dtypes = of_grad, of_a, of_b = [params[f"{name}_dtype"] for name in ("grad", "input_a", "input_b")]
    grad, a, b = (_stored(torch.empty(params["shape"]).uniform_(*params["range"]), each) for each in dtypes)
    leaves = [each.double().requires_grad_() for each in (a, b)]
    expected = torch.autograd.grad(torch.hypot(*leaves), leaves, grad.double())
    total = _stored(_stored(a.square(), of_a) + _stored(b.square(), of_b), of_a)
    inverse = _stored(_stored(total.sqrt(), of_a).reciprocal(), of_a)
    actual = [
        _stored(grad * _stored(each * inverse, dtype), of_grad) for each, dtype in ((a, of_a), (b, of_b))
    ]
    return [comp_pcc(want, got, params["pcc"]) for want, got in zip(expected, actual, strict=True)]


def _suite() -> Row:
    from opsweep.backends import get_backend
    from opsweep.modules import find_folder, load_sweep
    from opsweep.trial import run_trial

    vectors = []
    for axes in load_sweep(find_folder(ROOT / "sweeps"), SUITE).module.parameters.values():
        for values in product(*axes.values()):
            vector = dict(zip(axes, values, strict=True))
            vector["input_a_dtype"], vector["input_b_dtype"] = vector.pop("input_a_dtype,input_b_dtype")
            vectors.append(vector)

    def cpu_seconds(run):
        start = time.process_time()
        for seed, vector in enumerate(vectors):
            run(vector, seed)
        return time.process_time() - start

    runs = partial(run_trial, backend=get_backend("tensix"), device=None), _plain_vector
    ours, theirs = map(min, zip(*(map(cpu_seconds, runs) for _ in range(4)), strict=True))
    return versus("hypot_bw suite", f"{len(vectors)} vectors", ours, "a plain loop on ttnn", theirs, 5)
