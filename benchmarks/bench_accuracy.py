"""accuracy: its time beside that of the op and its reference alone, and its answers beside published bounds.

`typical` times a sixteenth of each sweep. `large` takes glibc's functions through all 2^32 inputs.
"""

import json
import os
import platform
import time
from collections.abc import Callable, Iterator

import torch

from harness import Row, Setting, opsweep
from opsweep.analysis.accuracy import loops
from opsweep.analysis.accuracy.domain import Domain
from opsweep.analysis.accuracy.meter import Meter
from opsweep.analysis.accuracy.records import Scope
from opsweep.analysis.subject import Subject, opened
from opsweep.formats import FORMATS
from opsweep.modules import find_folder
from opsweep.ops import get_op

GOAL = 1.25
PUBLISHED = {"exp": "0.502", "log": "0.818", "sin": "0.5607"}
"""The worst errors that Arm states for its float32 functions, which glibc uses."""
CATALOG = {
    "float32": ("exp", "log", "sin", "tanh", "gelu", "abs"),
    "bfloat16": ("pow_tensor", "atan2", "add"),
}
MODULE = """
import ctypes

import numba
import torch

parameters = {{"s": {{"op": ["{op}"], "shape": [[32]]}}}}
function = ctypes.CDLL("libm.so.6").{op}f
function.argtypes, function.restype = [ctypes.c_float], ctypes.c_float


@numba.njit
def apply(values, results):
    for i in range(len(values)):
        results[i] = function(values[i])


def kernel(a):
    result = torch.empty_like(a)
    apply(a.numpy().ravel(), result.numpy().ravel())
    return result
"""


def cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def overhead(case: str, subject: Subject, dtype: str) -> Row:
    """CPU time on 16 of a sweep's 256 batches, evenly spread. Making the peer's inputs isn't counted."""
    form, ours, alone = FORMATS[dtype], 0.0, 0.0
    with opened(subject) as setup:
        meter, domain = Meter(setup, Scope(dtype), lambda *_: None), Domain(form)
        layout, op = meter.layout, get_op(setup.params["op"]).function
        kernel = getattr(setup.module, "kernel", op)
        inputs = [torch.ones(layout.chunk, layout.row, dtype=form.torch_dtype)]
        unused = inputs[0].double()
        if layout.row > 1:
            inputs.append(inputs[0].clone())
            for row in inputs[1]:
                domain.write(domain.ranks, row[:, None], unused[0][:, None])
        exact = [each.double() for each in inputs[1:]]  # The second input is the same in every call.

        def plainly() -> None:
            kernel(*inputs)
            op(inputs[0].double(), *exact)

        meter.measure(layout.batches(1)[0], lambda _: None)
        for batch in layout.batches(2**24 // (layout.chunk * layout.row))[8::16]:
            ours += cpu_seconds(meter.measure, batch, lambda _: None)
            for start in batch[:: layout.chunk]:
                domain.write(range(start, start + layout.chunk), inputs[0], unused)
                alone += cpu_seconds(plainly)
    peer, goal = "the op and its reference alone", f"at most {GOAL}x their time"
    met, note = ours <= GOAL * alone, f"{ours / alone:.2f}x"
    return Row("accuracy, 2^28 inputs", f"{case} in {dtype}", ours, peer, alone, goal, met, note)


def published(op: str, setting: Setting) -> Row:
    words = "accuracy", "--module-name", op, "--dtype", "float32", "--format", "json"
    start = sum(os.times()[2:4])
    done = opsweep(*words, cwd=setting.folder)
    cpu = sum(os.times()[2:4]) - start
    (found,) = json.loads(done.stdout)
    worst, bound = float(found["worst_ulp"]), PUBLISHED[op]
    agrees = found["values"] == 2**32 and f"{worst:.{len(bound) - 2}f}" == bound
    note = f"{worst:.6f} ULP at {found['worst'][0]['input'].hex()}"
    note += f", {found['misrounded']:,} not correctly rounded"
    note += f", {found['reversals']:,} reversals, {cpu:.1f} s of CPU, {done.peak_mb:.0f} MB"
    case = f"{op}f of {' '.join(platform.libc_ver())}"
    return Row("accuracy, 2^32 inputs", case, done.seconds, goal=f"{bound} ULP", met=agrees, note=note)


def measure(setting: Setting) -> Iterator[Row]:
    torch.set_num_threads(1)
    loops.warm_up()
    own = PUBLISHED if platform.libc_ver()[0] == "glibc" else {}
    (sweeps := setting.folder / "sweeps").mkdir()
    for op in own:
        (sweeps / f"{op}.py").write_text(MODULE.format(op=op))
    if "typical" in setting.sizes:
        for op in own:
            yield overhead(f"glibc's {op}f", Subject(module=op, folder=find_folder(sweeps)), "float32")
        for dtype, ops in CATALOG.items():
            for op in ops:
                yield overhead(f"torch's {op}", Subject(op), dtype)
    if "large" in setting.sizes:
        for op in own:
            yield published(op, setting)
