"""triage, diff, baseline, history, shrink, range and accuracy, through the command line and the library."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import Row, Setting, opsweep, within
from opsweep.analysis.accuracy import accuracy
from opsweep.analysis.diff import diff
from opsweep.analysis.failures import find_failures
from opsweep.analysis.ranges import working_ranges
from opsweep.analysis.shrink import shrink
from opsweep.analysis.subject import Subject
from opsweep.analysis.triage import triage
from opsweep.isolation import Template
from opsweep.model import Failure, Result, Run, Selection
from opsweep.modules import find_folder
from opsweep.store import open_store
from opsweep.values import dumps

RESULTS = {"tiny": 100, "typical": 10_000, "large": 100_000}
SHAPES = {"tiny": [32, 20], "typical": [2, 4, 200, 100], "large": [8, 10, 200, 100]}
DTYPES = ["float32", "bfloat16", "bfloat8_b"]
PADDING = """
backend = "tensix"
parameters = {{"s": {{"op": ["reciprocal"], "shape": [{shape}], "dtype": ["bfloat8_b"], "range": [(1, 3)]}}}}
"""


def made_up(count: int, modules: int, run_id: str = "a") -> list[Result]:
    """A sampled suite with three overlapping bugs, and one failure in a hundred by chance."""
    rng, chance = random.Random(0), random.Random(run_id)
    shapes = [[rng.randint(1, 256) for _ in range(rng.randint(1, 4))] for _ in range(max(8, count // 100))]
    results = []
    for number in range(count):
        v = {
            "shape": rng.choice(shapes),
            **{f"{name}_dtype": rng.choice(DTYPES) for name in ("grad", "input_a", "input_b")},
            "layout": rng.choice(["tile", "row_major"]),
            "range": rng.choice([(-100, 100), (1, 3), (-1, 1)]),
            "round_mode": rng.choice([None, "floor", "trunc"]),
            "memory_config": rng.choice(["dram", "l1", "height_sharded"]),
        }
        kind, message = None, ""
        if v["round_mode"] and v["grad_dtype"] == "float32" and v["layout"] == "row_major":
            kind, message = "exception", f"RuntimeError: bad page {v['shape']} at {number:#x}"
        elif len(v["shape"]) == 1 and v["memory_config"] == "height_sharded":
            kind, message = "crash", "the worker died of SIGSEGV (Segmentation fault)"
        elif (v["input_a_dtype"] == "bfloat8_b" and v["shape"][-1] % 16) or chance.random() < 0.01:
            kind, message = "mismatch", f"Max ATOL Delta: {chance.random()}, PCC: {chance.random()}"
        status = {None: "PASS", "crash": "FAIL_CRASH_HANG"}.get(kind, "FAIL_ASSERT_EXCEPTION")
        identity = (run_id, f"{rng.getrandbits(64):016x}", 0, f"op{number % modules}", "s", "t", dumps(v))
        outcome = status, kind, number, time.time(), 1.0, message
        failure = Failure("inaccurate", "pcc") if kind == "mismatch" else None
        results.append(Result(*identity, "torch", "cpu", *outcome, failure=failure))
    return results


def once(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def stored_results(folder: Path, count: int) -> Iterator[Row]:
    case = f"{count:,} results"
    timed = partial(within, limit=3) if count == RESULTS["large"] else Row
    for modules in (1, max(2, count // 1000)):
        results = made_up(count, modules)
        yield timed("triage, library", f"{case}, {modules} module(s)", once(partial(triage, results)))
    with open_store(folder / "results/opsweep.db", create=True) as store:
        for started, run_id in enumerate("ab"):
            store.put_run(Run(run_id, started, started + 1, "t", "torch"))
            store.append(made_up(count, 1, run_id))
        yield Row("diff, library", f"twice {case}", once(partial(diff, store, "a", "b")))
    yield timed("triage --no-cause", case, opsweep("triage", "--no-cause", cwd=folder).seconds)
    yield Row("diff", f"twice {case}", opsweep("diff", "a", "b", cwd=folder).seconds)
    yield Row("baseline", case, opsweep("baseline", "a", cwd=folder).seconds)
    yield Row("diff baseline", case, opsweep("diff", "baseline", "b", cwd=folder).seconds)
    one = ("--vector-id", results[0].vector_id)
    yield Row("query history", f"one vector of {case}", opsweep("query", "history", *one, cwd=folder).seconds)


def replays(folder: Path, sizes: tuple[str, ...]) -> Iterator[Row]:
    (folder / "sweeps").mkdir(parents=True)
    for size in sizes:
        (folder / f"sweeps/{size}.py").write_text(PADDING.format(shape=SHAPES[size]))
    opsweep("run", cwd=folder)
    for words in (["triage"], ["shrink"], ["range", "exp", "--backend", "tensix"], ["accuracy", "exp"]):
        yield Row(words[0], "whole process, with torch's start-up", opsweep(*words, cwd=folder).seconds)
    with closing(Template()) as template, open_store(folder / "results/opsweep.db") as store:
        accuracy(template, Subject("abs"))
        for size in sizes:
            failure = find_failures(store, Selection(modules=(size,)), "shrink", 1)[0]
            seconds = once(partial(shrink, store, template, find_folder(folder / "sweeps"), failure))
            yield Row("shrink, library", f"from shape {SHAPES[size]}", seconds)
        for op in ("exp", "hypot_bw"):
            seconds = once(partial(working_ranges, template, Subject(op, "tensix")))
            yield Row("range, library", f"{op}, four dtypes", seconds)
        yield Row(
            "accuracy, library", "gelu, 65,536 values", once(partial(accuracy, template, Subject("gelu")))
        )


def measure(setting: Setting) -> Iterator[Row]:
    for size in setting.sizes:
        yield from stored_results(setting.folder / size, RESULTS[size])
    yield from replays(setting.folder / "replays", setting.sizes)
