"""Generation, whole process, into a new SQLite store."""

import json
import time

import opsweep
from harness import Row, Setting
from harness import opsweep as cli

MODULE = """
parameters = {{
    f"suite{{suite}}": {{
        "shape": [(1, 1 + n % 7, 32 + n, 17) for n in range({shapes})],
        "dtype": ["float32", "bfloat16", "float16", "bfloat8_b", "int32"],
        "layout": ["tile", "row_major"],
        **({{name: list(range(10)) for name in "abc"[:{digits}]}}),
    }}
    for suite in range({suites})
}}
def invalidate_vector(vector):
    return vector["dtype"] == "bfloat8_b" and vector["layout"] == "row_major", "needs tiles"
def run(device, **values):
    return True, ""
"""
# Shapes, axes of ten values, suites a module, modules.
CASES = {
    "tiny": [(1, 0, 1, 1)],
    "typical": [(50, 3, 1, 1), (2, 0, 5, 100)],
    "large": [(500, 3, 1, 1)],
}


def _write(setting: Setting, shapes: int, digits: int, suites: int, modules: int):
    folder = setting.folder / f"case-{time.monotonic_ns()}"
    (folder / "sweeps").mkdir(parents=True)
    for module in range(modules):
        (folder / f"sweeps/m{module}.py").write_text(
            MODULE.format(shapes=shapes, digits=digits, suites=suites)
        )
    return folder


def measure(setting: Setting):
    for size in setting.sizes:
        for shapes, digits, suites, modules in CASES[size]:
            folder = _write(setting, shapes, digits, suites, modules)
            count = shapes * 10 ** (digits + 1) * suites * modules
            case = f"{count:,} vectors" + f" in {suites * modules} suites" * (modules > 1)
            done = cli("generate", cwd=folder)
            if count < 100_000:
                yield Row("generate", case, done.seconds)
            else:
                rate = count / done.seconds
                note, met = f"{rate:,.0f}/s, {done.peak_mb:.0f} MB", rate >= 100_000 and done.peak_mb < 300
                yield Row("generate", case, done.seconds, goal="100,000/s, under 300 MB", met=met, note=note)
                yield Row("generate", f"{case}, unchanged", cli("generate", cwd=folder).seconds)
            if size != "large" and modules == 1:
                start = time.perf_counter()
                opsweep.generate(sweeps=folder / "sweeps", store=folder / "api.db")
                yield Row("generate", f"{case}, Python API", time.perf_counter() - start)
        if size != "tiny":
            folder = _write(setting, 8 if size == "typical" else 80, 3, 1, 1)
            for thinning in (["--sample", 1000], ["--pairwise"], ["--strength", 3]):
                done = cli("generate", *thinning, "--format", "json", cwd=folder)
                (suite,) = json.loads(done.stdout)
                case = f"`{' '.join(map(str, thinning))}` of {suite['product']:,}"
                yield Row("thinning", case, done.seconds, note=f"{suite['vectors']:,} kept")
