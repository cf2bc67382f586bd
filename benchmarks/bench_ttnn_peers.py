"""The generator and the runner beside tt-metal's, on one unchanged module of empty vectors. Whole processes.

It needs `--tt-metal CHECKOUT`. tt-metal's scripts run as they are, from a copy, reading and writing their
JSON files. Two things stand in for a card, for both tools: the module's `mesh_device_fixture` yields no
device, and TT-NN runs on its mock cluster. `true` is the reset command. The packages that their scripts
import are installed into the benchmark's own folder.
"""

import json
import shutil
import sys
from pathlib import Path

from harness import ROOT, Row, Setting, process, versus, within
from harness import opsweep as cli

THEIR_PACKAGES = ("elasticsearch", "enlighten", "faster-fifo", "pydantic")
COUNTS = {"tiny": 100, "typical": 10_000, "large": 100_000}
MODULE = """
{imports}
parameters = {{"nightly": {{"a": list(range({count} // 4)), "b": {b}, "c": {c}}}}}
def mesh_device_fixture():
    yield None, "none"
def run(a, b, c, *, device):
    return [(True, "1.0"), 1000]
"""
KINDS = {
    # opsweep then imports neither torch nor ttnn. tt-metal's scripts always do.
    "numbers": ("torch", {"imports": "", "b": "[1, 2]", "c": "[0.5, None]"}),
    "ttnn values": (
        "ttnn",
        {
            "imports": "import ttnn",
            "b": "[ttnn.bfloat16, ttnn.bfloat8_b]",
            "c": "[ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG]",
        },
    ),
}


def _compare(setting: Setting, kind: str, count: int):
    root = setting.folder / f"{kind}-{count}"
    theirs, (backend, fields) = root / "tests/sweep_framework", KINDS[kind]
    left_out = shutil.ignore_patterns("sweeps", "*_export")
    shutil.copytree(setting.tt_metal / "tests/sweep_framework", theirs, ignore=left_out)
    (theirs / "sweeps").mkdir()
    (theirs / "sweeps/empty.py").write_text(MODULE.format(count=count, **fields))
    both = {
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(ROOT / "tests/ttnn/mock_cluster.yaml"),
        "TT_SMI_RESET_COMMAND": "true",
    }
    paths = ":".join(map(str, (root, setting.tt_metal, setting.folder / "packages")))

    def peer(script: str, *args: str) -> float:
        command = [sys.executable, theirs / script, "--module-name", "empty", "--tag", "bench", *args]
        return process(command, root, **both, PYTHONPATH=paths, ARCH_NAME="wormhole_b0").seconds

    def ours(*args: str) -> float:
        return cli(*args, "--sweeps", root, cwd=root, **both).seconds

    case, has_goal = f"{count:,} vectors of {kind}", count >= COUNTS["typical"]
    peer_seconds = peer("sweeps_parameter_generator.py", "--dump-file")
    yield versus("generate", case, ours("generate"), "tt-metal", peer_seconds, 5 * has_goal)
    peer_seconds = peer("sweeps_runner.py", "--vector-source=vectors_export", "--result-dest=results_export")
    seconds = ours("run", "--backend", backend)
    _check_both_ran(root, theirs, count)
    yield versus("run", case, seconds, "tt-metal", peer_seconds, 20 * has_goal)
    shutil.rmtree(root)


def _check_both_ran(root: Path, theirs: Path, count: int) -> None:
    (export,) = (theirs / "results_export").glob("empty*.json")
    their_passes = sum(result["status"] == "pass" for result in json.loads(export.read_text()))
    (summary,) = json.loads(cli("query", "summary", "--format", "json", cwd=root).stdout)
    if not their_passes == summary["passed"] == count:
        raise RuntimeError(f"of {count} vectors, tt-metal passed {their_passes} and opsweep has {summary}")


def _whole_checkout(setting: Setting) -> Row:
    command = [sys.executable, "-m", "opsweep", "generate", "--sweeps", setting.tt_metal, "--format", "json"]
    done = process(command, setting.folder, ok=(0, 2))  # 2: some of its modules are broken
    vectors = sum(suite["vectors"] for suite in json.loads(done.stdout))
    note = f"{done.peak_mb:.0f} MB over all processes"
    return within("generate", f"all of tt-metal's {vectors:,} vectors", done.seconds, 60, note)


def measure(setting: Setting):
    if setting.tt_metal is None:
        print("ttnn_peers needs --tt-metal CHECKOUT, and measures nothing without it", file=sys.stderr)
        return
    process([sys.executable, "-m", "pip", "install", "--target", "packages", *THEIR_PACKAGES], setting.folder)
    importing = process([sys.executable, "-c", "import ttnn"], setting.folder).seconds
    yield Row("generate", "importing ttnn, which no tool can spare a module that uses it", importing)
    for size in setting.sizes:
        for kind in ["ttnn values"] if size == "large" else KINDS:  # tt-metal's runner takes minutes there
            yield from _compare(setting, kind, COUNTS[size])
    if "large" in setting.sizes:
        yield _whole_checkout(setting)
