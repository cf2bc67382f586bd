"""`explain` through the command line, and on a batch of failures through the library."""

import time
from collections.abc import Iterator

from harness import Row, Setting, opsweep

SHAPES = {"tiny": [32, 20], "typical": [1024, 1000], "large": [10, 1024, 1000]}
BATCH = 50
MODULE = """
backend = "tensix"
inputs = {{"op": ["hypot_bw"], "dtype": ["bfloat8_b"], "range": [(1, 3)]}}
parameters = {{name: inputs | {{"shape": shapes}} for name, shapes in {suites}.items()}}
"""


def measure(setting: Setting) -> Iterator[Row]:
    from opsweep.analysis.explain import Explanation, explain_all
    from opsweep.isolation import Template
    from opsweep.model import Selection
    from opsweep.modules import find_folder
    from opsweep.query import results
    from opsweep.store import open_store

    folder = setting.folder
    suites = {size: [SHAPES[size]] for size in setting.sizes} | {
        "batch": [[32 + n, 20] for n in range(BATCH)]
    }
    (folder / "sweeps").mkdir()
    (folder / "sweeps/ragged.py").write_text(MODULE.format(suites=suites))
    opsweep("run", cwd=folder)
    for size in setting.sizes:
        done = opsweep("explain", "--suite-name", size, cwd=folder)
        case = f"hypot_bw, {'x'.join(map(str, SHAPES[size]))}, whole process"
        yield Row("explain", case, done.seconds, note=f"{done.peak_mb:.0f} MB")

    with open_store(str(folder / "results/opsweep.db")) as store:
        failures = list(results(store, Selection(suites=("batch",))))
    with Template() as template:
        explain_all(template, find_folder(folder / "sweeps"), failures[:1])
        start = time.perf_counter()
        answers = explain_all(template, find_folder(folder / "sweeps"), failures)
        seconds = time.perf_counter() - start
    assert all(isinstance(each, Explanation) for each in answers), answers
    yield Row("explain", f"{BATCH} small failures in one worker, after start-up", seconds)
