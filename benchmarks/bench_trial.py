"""Declarative vectors: what opsweep adds to drawing the inputs, the op and its reference."""

import time
from collections.abc import Iterator
from itertools import product
from types import SimpleNamespace

import torch

from harness import Row, Setting, opsweep
from opsweep import shapes, trial
from opsweep.backends import get_backend
from opsweep.model.outcome import outcome_of
from opsweep.ops import CATALOG

OPS = ["exp", "gelu", "add", "div_bw", "hypot_bw", "sum", "softmax", "layer_norm", "matmul", "transpose"]
DTYPES = {"torch": ["float32", "bfloat16", "float16"], "tensix": ["bfloat16", "bfloat8_b"]}
SHAPES = {
    "tiny": [[32, 32], [7, 20]] * 10,
    "typical": shapes([1, 1, 32, 32], [6, 12, 256, 256], [1, 1, 32, 32], samples=6)
    + shapes([1, 1, 1], [12, 256, 256], samples=3),
    "large": shapes([4, 4, 256, 256], [6, 12, 384, 384], samples=1),
}


def split(backend_name: str, size: str) -> tuple[int, float, float]:
    """The number of vectors, their CPU seconds, and the part of those outside the three steps."""
    backend, inside, outside = get_backend(backend_name), 0.0, 0.0
    vectors = list(product(OPS, DTYPES[backend_name], SHAPES[size]))
    for seed, (op, dtype, shape) in enumerate(vectors):
        start = time.process_time()
        plan = trial.plan({"op": op, "dtype": dtype, "shape": shape}, seed)
        backend.check(plan)
        planned = time.process_time()
        call = trial.draw(plan)
        expected, actual = trial.reference(call), trial.execute(call, backend, None)
        executed = time.process_time()
        outcome_of(trial.judge(call, expected, actual, backend))
        inside += executed - planned
        outside += planned - start + time.process_time() - executed
    return len(vectors), inside + outside, outside


def with_kernel(size: str, skipped: list[str]) -> float:
    """The CPU seconds of the same ops as a module's own kernels."""
    backend, start = get_backend("torch"), time.process_time()
    for seed, (op, shape) in enumerate(product(OPS, SHAPES[size])):
        module = SimpleNamespace(kernel=CATALOG[op].function, SKIP_CHECKS=skipped)
        trial.run_trial({"op": op, "dtype": "bfloat16", "shape": shape}, seed, backend, "cpu", module)
    return time.process_time() - start


def measure(setting: Setting) -> Iterator[Row]:
    torch.set_num_threads(1)
    trial.warm_up()
    for backend, size in product(DTYPES, setting.sizes):
        count, seconds, outside = split(backend, size)
        share, typical = outside / seconds, size == "typical"
        yield Row(
            f"trial on {backend}",
            f"{size}: {count} vectors",
            seconds,
            goal="under 20% outside" if typical else "",
            met=share < 0.2 if typical else None,
            note=f"{share:.0%} outside drawing, the op and its reference",
        )
    for size in setting.sizes:
        with_kernel(size, [])  # or the first figure would pay for the warming up
        bare, guarded, whole = (with_kernel(size, each) for each in (["memory", "state"], ["state"], []))
        note = f"{whole / bare:.2f}x the time without checks; {guarded / bare:.2f}x with the guards alone"
        yield Row("trial of a kernel", f"{size}: {len(OPS) * len(SHAPES[size])} vectors", whole, note=note)
    commands = {
        "tiny": [("list", "ops"), ("list", "suites"), ("run", "--module-name", "quickstart")],
        "typical": [
            ("run", "--module-name", f"catalog.{name}", "--suite-name", "backward") for name in DTYPES
        ],
        "large": [("run", "--module-name", "catalog.torch")],
    }
    for size in setting.sizes:
        for command in commands[size]:
            yield Row(
                f"opsweep {command[0]}", " ".join(command[1:]), opsweep(*command, cwd=setting.folder).seconds
            )
