"""Kernels that nobody here wrote: JAX's and ONNX Runtime's on the CPU, each against a plain torch reference.

    python benchmarks/other_libraries.py [--quick] [OP ...]

No tolerance is stated. It prints how many cases pass, and then those that don't. Those are all JAX's:

- In 16 bits, `cumsum` rounds its partial sums, and `softmax` each step, `x - max` among them.
- In float16, the sum in `softmax`, `log_softmax`, `logsumexp` and `vector_norm` overflows on a long row.
- `standardize` takes the variance as `mean(x * x) - mean(x) ** 2`, which cancels where the mean is large.
"""

import argparse
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import onnxruntime
import torch
from onnx import TensorProto, helper
from onnxruntime import OrtValue
from torch import Tensor

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.model import Outcome
from opsweep.modules import seed_everything

EPS = 1e-5
DISTRIBUTIONS: dict[str, Callable[..., Tensor]] = {
    "normal": torch.randn,
    "uniform": torch.rand,
    "offset": lambda *shape: torch.randn(*shape) + 10,
    "heavy-tailed": lambda *shape: torch.randn(*shape) * torch.randn(*shape).exp(),
}
# Each op works along `length`; for matmul that is K.
LENGTHS, DEPTHS = (70, 4096, 128_000), (70, 2048, 16_384)
LIBRARIES = ("JAX", "ONNX Runtime")
DTYPES = {"float32": TensorProto.FLOAT, "bfloat16": TensorProto.BFLOAT16, "float16": TensorProto.FLOAT16}


class Op(NamedTuple):
    reference: Callable[..., Tensor]
    jax: Callable[..., Any] | None
    onnx: str
    weighted: bool = False
    """It takes a weight, and works along the last axis only."""


OPS = {
    "sum": Op(lambda x, axis: x.sum(axis), jnp.sum, "ReduceSum"),
    "mean": Op(lambda x, axis: x.mean(axis), jnp.mean, "ReduceMean"),
    "cumsum": Op(lambda x, axis: x.cumsum(axis), jnp.cumsum, "CumSum"),
    "softmax": Op(lambda x, axis: x.softmax(axis), jax.nn.softmax, "Softmax"),
    "log_softmax": Op(lambda x, axis: x.log_softmax(axis), jax.nn.log_softmax, "LogSoftmax"),
    "logsumexp": Op(lambda x, axis: x.logsumexp(axis), jax.nn.logsumexp, "ReduceLogSumExp"),
    "l2_norm": Op(lambda x, axis: x.norm(dim=axis), jnp.linalg.vector_norm, "ReduceL2"),
    "standardize": Op(
        lambda x, axis: (x - x.mean(axis, True)) / (x.var(axis, correction=0, keepdim=True) + EPS).sqrt(),
        jax.nn.standardize,
        "",
    ),
    "layer_norm": Op(
        lambda x, w: torch.layer_norm(x, w.shape, w, eps=EPS), None, "LayerNormalization", weighted=True
    ),
    "rms_norm": Op(lambda x, w: torch.rms_norm(x, w.shape, w, EPS), None, "RMSNormalization", weighted=True),
    "matmul": Op(lambda x, w: x @ w, jnp.matmul, "MatMul", weighted=True),
}


class Case(NamedTuple):
    library: str
    op: str
    dtype: str
    length: int
    axis: int
    distribution: str


def jax_kernel(case: Case) -> Callable[..., Any]:
    op = OPS[case.op]
    assert op.jax is not None
    options = {} if op.weighted else {"axis": case.axis}
    return lambda *tensors: op.jax(*map(jnp.from_dlpack, tensors), **options)


@cache
def onnx_session(name: str, dtype: str, axis: int) -> onnxruntime.InferenceSession:
    """A model of one node."""
    op, element = OPS[name], DTYPES[dtype]
    names = ["x", "w"] if op.weighted else ["x"]
    if op.onnx.startswith("Reduce"):
        nodes = [
            helper.make_node("Constant", [], ["axes"], value_ints=[axis]),
            helper.make_node(op.onnx, ["x", "axes"], ["y"], keepdims=0),
        ]
    elif op.onnx == "CumSum":
        nodes = [
            helper.make_node("Constant", [], ["axis"], value_int=axis),
            helper.make_node(op.onnx, ["x", "axis"], ["y"]),
        ]
    elif op.weighted:
        nodes = [helper.make_node(op.onnx, names, ["y"])]
    else:
        nodes = [helper.make_node(op.onnx, names, ["y"], axis=axis)]
    *given, result = (helper.make_tensor_value_info(each, element, None) for each in (*names, "y"))
    graph = helper.make_graph(nodes, name, given, [result])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 23)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def onnx_kernel(case: Case) -> Callable[..., Any]:
    def kernel(*tensors: Tensor) -> Any:
        session, named = onnx_session(case.op, case.dtype, case.axis), zip("xw", tensors, strict=False)
        if case.dtype != "bfloat16":
            return session.run(None, {name: each.numpy() for name, each in named})
        # NumPy has no bfloat16, so these go in and come out through DLPack.
        return session.run_with_ort_values(None, {name: OrtValue.from_dlpack(each) for name, each in named})

    return kernel


def module_for(case: Case) -> SimpleNamespace:
    op, draw = OPS[case.op], DISTRIBUTIONS[case.distribution]

    def inputs() -> dict[str, Tensor]:
        if case.op == "matmul":
            return {"x": draw(8, case.length), "w": draw(case.length, 24)}
        if op.weighted:
            return {"x": draw(4, case.length), "w": torch.randn(case.length)}
        return {"x": draw(case.length, 4) if case.axis == 0 else draw(4, case.length)}

    return SimpleNamespace(
        inputs=inputs,
        kernel=jax_kernel(case) if case.library == "JAX" else onnx_kernel(case),
        reference=op.reference if op.weighted else lambda x: op.reference(x, case.axis),
    )


def has_kernel(library: str, name: str, dtype: str) -> bool:
    if library == "JAX":
        return OPS[name].jax is not None
    return bool(OPS[name].onnx) and (dtype != "bfloat16" or name == "layer_norm")


def cases(quick: bool = False) -> Iterator[Case]:
    for library, (name, op), dtype in itertools.product(LIBRARIES, OPS.items(), DTYPES):
        if not has_kernel(library, name, dtype):
            continue
        lengths, axes = DEPTHS if name == "matmul" else LENGTHS, [1] if op.weighted else [0, 1]
        distributions = list(DISTRIBUTIONS)
        if quick:
            lengths, axes, distributions = lengths[1:2], [1], ["normal", "uniform"]
        for values in itertools.product(lengths, axes, distributions):
            yield Case(library, name, dtype, *values)


def judge(case: Case) -> Outcome:
    seed_everything(0)
    return trial.run_trial({"dtype": case.dtype}, 0, get_backend("torch"), "cpu", module_for(case))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--quick", action="store_true", help="one length and axis, and two distributions")
    options = parser.parse_args()
    if unknown := set(options.ops) - set(OPS):
        parser.error(f"unknown op {min(unknown)!r}; the ops are {', '.join(OPS)}")
    torch.set_num_threads(1)
    names = options.ops or list(OPS)
    found = {case: judge(case) for case in cases(options.quick) if case.op in names}
    failed = {case: outcome for case, outcome in found.items() if outcome.status != "PASS"}
    ran, wrong = (Counter((case.op, case.library, case.dtype) for case in each) for each in (found, failed))
    columns = list(itertools.product(LIBRARIES, DTYPES))
    print(f"| op | {' | '.join(map(' '.join, columns))} |\n|{' --- |' * (1 + len(columns))}")
    for name in names:
        keys = [(name, *column) for column in columns]
        cells = [f"{ran[key] - wrong[key]} of {ran[key]}" if ran[key] else "" for key in keys]
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\n{len(found) - len(failed):,} of {len(found):,} cases pass\n")
    for case, outcome in failed.items():
        print(f"- {' '.join(map(str, case))}: {outcome.message}")


if __name__ == "__main__":
    main()
