"""Writing repros, and running them."""

import sys
from collections.abc import Iterator

from harness import Row, Setting, opsweep, process

FAILURES = {"tiny": 1, "typical": 100, "large": 1000}
# No float32 result is within zero ULP of its float64 reference, so every vector fails.
SWEEP = """
parameters = {"s": {
    "op": ["exp", "gelu", "softmax", "hypot_bw", "matmul"],
    "shape": [[2, 64, 32 + extra] for extra in range(200)],
    "ulp": [0],
}}
"""


def measure(setting: Setting) -> Iterator[Row]:
    (setting.folder / "sweeps").mkdir()
    (setting.folder / "sweeps/failing.py").write_text(SWEEP)
    opsweep("run", cwd=setting.folder)
    for size in setting.sizes:
        case = f"{FAILURES[size]:,} failure(s)"
        written = opsweep("repro", "--limit", FAILURES[size], "-o", "test_repro.py", cwd=setting.folder)
        yield Row("opsweep repro", case, written.seconds)
        command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "test_repro.py"]
        yield Row("pytest on a repro", case, process(command, setting.folder, ok=(1,)).seconds)
