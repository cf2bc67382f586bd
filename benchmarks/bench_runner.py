"""The runner: what it costs a vector, a crash and a second worker. Whole processes, new stores."""

import json
import sys
import time

import opsweep
from harness import Row, Setting, process, versus, within
from harness import opsweep as cli

EMPTY = """
parameters = {{"s": {{"a": list(range({count} // 10)), "b": list(range(10))}}}}
def run(a, b, *, device):
    return True, ""
"""
PYTEST = """
import pytest
@pytest.mark.parametrize("a", range({count} // 10))
@pytest.mark.parametrize("b", range(10))
def test_empty(a, b):
    pass
"""
CRASHES = """
import os, torch, opsweep
parameters = {{"s": {{"n": list(range(40))}}}}
def run(n, *, device):
    if {crash} and n % 2:
        os.abort()
    return opsweep.compare(torch.ones(32, 32).double().exp(), torch.ones(32, 32).exp())
"""
REAL = """
from opsweep import shapes
parameters = {{
    "s": {{
        "op": {ops},
        "shape": shapes([1, 1, 1, 1], [3, 6, 200, 200], samples={samples}) + {extra},
        "dtype": ["bfloat16", "float32"],
    }}
}}
"""
OPS = ["exp", "add", "gelu", "hypot_bw", "softmax"]
COUNTS = {"tiny": 10, "typical": 10_000, "large": 100_000}


def _project(setting: Setting, source: str):
    folder = setting.folder / f"case-{time.monotonic_ns()}"
    (folder / "sweeps").mkdir(parents=True)
    (folder / "sweeps/m.py").write_text(source)
    return folder


def _run(setting: Setting, source: str, *args: object, **env: str):
    return cli("run", *args, "--format", "json", cwd=_project(setting, source), **env)


def _empty(setting: Setting, count: int):
    source, case = EMPTY.format(count=count), f"{count:,} empty vectors"
    ours = min(_run(setting, source).seconds for _ in range(3))
    (setting.folder / "test_empty.py").write_text(PYTEST.format(count=count))
    pytest = [sys.executable, "-m", "pytest", "-qq", "-p", "no:cacheprovider", "test_empty.py"]
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    peer = process(pytest, setting.folder, **alone).seconds
    yield versus("run", case, ours, "pytest", peer, 5 if count == COUNTS["large"] else 0)
    if count == COUNTS["typical"]:
        peer = process([*pytest, "-p", "xdist", "-n2"], setting.folder, **alone).seconds
        yield versus("run", case, ours, "pytest -n2", peer)
    folder, start = _project(setting, source), time.perf_counter()
    opsweep.run(sweeps=folder / "sweeps", store=folder / "api.db")
    yield Row("run", f"{case}, Python API", time.perf_counter() - start)


def _real(samples: int, ops=OPS, extra=()):
    return REAL.format(ops=ops, samples=samples, extra=list(extra)), 2 * len(ops) * (samples + len(extra))


def measure(setting: Setting):
    yield within(
        "--help", "whole process", min(cli("--help", cwd=setting.folder).seconds for _ in range(5)), 0.2
    )
    for size in setting.sizes:
        yield from _empty(setting, COUNTS[size])
    tiny, _ = _real(1, ["exp"])
    _run(setting, tiny)
    for backend in ("torch", "tensix", "torch-compile"):
        yield Row("run", f"2 vectors on {backend}", _run(setting, tiny, "--backend", backend).seconds)
    cold = _run(setting, tiny, NUMBA_CACHE_DIR=str(setting.folder / "no cache"))
    yield Row("run", "2 vectors on torch, no compile cache", cold.seconds)
    if "typical" in setting.sizes:
        calm, crashing = (
            _run(setting, CRASHES.format(crash=crash), "--workers", 1).seconds for crash in (0, 1)
        )
        yield within("run", "a crash, with torch in use", max(crashing - calm, 1e-3) / 20, 0.3)
        source, count = _real(50)
        for backend in ("torch", "tensix"):
            yield Row(
                "run",
                f"{count:,} mixed vectors on {backend}",
                _run(setting, source, "--backend", backend).seconds,
            )
        source, count = _real(50, ["add"], [[16, 16, 512, 512]])
        yield Row("run", f"{count:,} vectors, two of them huge", _run(setting, source).seconds)
    for samples in (500, 2000) if "large" in setting.sizes else ():
        source, count = _real(samples)
        pinned = ["taskset", "-c", "0", sys.executable, "-m", "opsweep", "run"]
        one, two = (
            process(pinned, _project(setting, source), ok=(0, 1)),
            _run(setting, source, "--workers", 2),
        )
        assert json.loads(two.stdout)[0]["total"] == count
        yield versus(
            "run", f"{count:,} mixed vectors, two workers", two.seconds, "one core", one.seconds, 1.8
        )
