"""Importing and exporting tt-metal's files, and expanding a YAML sweep."""

import csv
from collections.abc import Iterator
from pathlib import Path

from harness import Process, Row, Setting, opsweep

SIZES = {"tiny": 10, "typical": 4_000, "large": 40_000}
MODULE = """
parameters = {{"nightly": {{
    "shape": [[1, 1 + n % 7, 32 + n, 64] for n in range({shapes})],
    "dtype": ["bfloat16", "bfloat8_b"],
    "alpha": [None, 0.5, 2.0, 3, (1, 2)],
    "keepdim": [True],
}}}}

def run(shape, dtype, alpha, keepdim):
    return shape[1] != 3, "0.998"
"""
SWEEP = """
test-list:
  - eltwise-add:
      shape:
        {{start-shape: [1, 1, 32, 32], end-shape: [6, 12, 256, 256], interval: [1, 1, 32, 32],
          num-shapes: 2, num-samples: {size}}}
      datagen: {{function: gen_rand, args: {{low: -100, high: 100}}}}
      comparison: {{function: comp_pcc}}
      args-gen: gen_dtype_layout_device
      args: {{data-layout: [TILE], data-type: [BFLOAT16, BFLOAT8_B], buffer-type: [DRAM, L1]}}
      output-file: add.csv
"""


def write_csv(path: Path, size: int) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["test_name", "input_shapes", "args", "data_seed", "test_output", "pass/fail"])
        for row in range(size):
            args = (
                f"{{'dtype': [<DataType.BFLOAT16: 0>], 'layout': [<Layout.TILE: 1>], 'scalar': {row % 500}}}"
            )
            output = f"Max ATOL Delta: {row / 7}, Max RTOL Delta: inf, PCC: {1 - row / size / 50}"
            writer.writerow(["eltwise-add_unary", [[1, row % 97, 32, 64]], args, row, output, "pass"])


def measure(setting: Setting) -> Iterator[Row]:
    for name in setting.sizes:
        size, folder = SIZES[name], setting.folder / name
        (folder / "sweeps").mkdir(parents=True)
        (folder / "sweeps/one.py").write_text(MODULE.format(shapes=size // 10))
        (folder / "add.yaml").write_text(SWEEP.format(size=size))
        write_csv(folder / "old.csv", size)
        opsweep("run", cwd=folder)
        steps = {
            **{
                f"export {kind}": ["export", kind, "-o", kind]
                for kind in ("vectors_export", "results_export")
            },
            **{f"export {kind}": ["export", kind] for kind in ("pinned", "parquet")},
            "import vectors_export": ["import", "vectors_export", "--store", "vectors.db"],
            "import results_export": ["import", "results_export", "--store", "results.db"],
            "import CSV": ["import", "old.csv", "--store", "csv.db"],
            "expand a YAML sweep": ["run", "-i", "add.yaml", "--dry-run"],
        }
        for feature, arguments in steps.items():
            done = opsweep(*arguments, cwd=folder)
            yield Row(feature, f"{size:,} records", done.seconds, note=_note(done, size))


def _note(done: Process, size: int) -> str:
    return f"{size / done.seconds:,.0f}/s, {done.peak_mb:.0f} MB" if size == SIZES["large"] else ""
