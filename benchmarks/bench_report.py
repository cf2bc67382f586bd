"""`opsweep report` on synthetic histories, and on a real run whose failures it replays."""

from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from random import Random

from harness import Row, Setting, opsweep, within
from opsweep.model import Failure, Result, Run
from opsweep.store import open_store
from opsweep.values import dumps

RESULTS = {"tiny": 1_000, "typical": 100_000, "large": 1_000_000}
_DTYPES = ("bfloat16", "bfloat8_b", "float32", "float16", "int32")


def results(run: Run, count: int, bugs: range) -> Iterator[Result]:
    """The same vectors in every run: 200 ops in modules of uneven size, of which about 4% fail."""
    ids, noise = Random(0), Random(run.id)
    for at, (batch, width, layout, dtype) in enumerate(
        islice(product(range(1, 10**6), (7, 20, 32, 64, 256), ("tile", "row_major"), _DTYPES), count)
    ):
        op = int(200 * ids.random() ** 2)
        params = {
            "op": f"op{op}",
            "shape": [batch, 32, width],
            "dtype": dtype,
            "layout": layout,
            "range": (-9, 9),
        }
        floor = 1 - 10 ** -noise.uniform(4, 4.6 if dtype == "bfloat8_b" else 8)
        status, kind, message, pcc, ulp = (
            "PASS",
            None,
            "",
            1 - (1 - floor) * noise.uniform(1, 2),
            noise.random(),
        )
        if op % 20 in bugs and dtype == "bfloat8_b" and width % 16:
            status, kind, pcc, ulp = (
                "FAIL_ASSERT_EXCEPTION",
                "mismatch",
                noise.random(),
                10 ** noise.uniform(1, 5),
            )
            message = f"PCC {pcc:.4f} over 640 elements is under the limit of 0.999, "
            message += f"the worst at [{at % 7}, {at % 31}]: got 0, expected {ulp:.3f}"
        elif op % 20 + 1 in bugs and op > 20 and dtype == "int32" and layout == "row_major":
            status, kind, message = "FAIL_ASSERT_EXCEPTION", "exception", f"Unsupported DataType at 0x{at:x}"
        figures = (None,) * 5 if kind == "exception" else (pcc, ulp / 256, ulp / 99, ulp, floor)
        place = (
            f"{ids.getrandbits(64):016x}",
            0,
            f"eltwise.op{op}",
            "nightly",
            "ci",
            dumps(params),
            "tensix",
            "cpu",
        )
        when = (noise.getrandbits(31), run.started + at / 1000, noise.random())
        failure = Failure("inaccurate", "pcc") if kind == "mismatch" else None
        yield Result(run.id, *place, status, kind, *when, message, "", *figures, failure=failure)


def fill(folder: Path, count: int, nights: int) -> None:
    with open_store(folder / "results/opsweep.db", create=True) as store:
        for night in range(nights):
            run = Run(f"night-{night}", 1.7e9 + 86400 * night, 1.7e9 + 86400 * night + 3600, "ci", "tensix")
            store.put_run(run)
            made = results(run, count, range(night, night + 5))
            while batch := list(islice(made, 20_000)):
                store.append(batch)


def measure(setting: Setting) -> Iterator[Row]:
    for size in setting.sizes:
        folder, count = setting.folder / size, RESULTS[size]
        # The million are one run's, as storing a second million would take longer than all the rest.
        nights = 1 if size == "large" else 2
        folder.mkdir()
        fill(folder, count, nights)
        case = f"{count:,} results" + ", and the run before" * (nights > 1)
        built = opsweep("report", cwd=folder)
        megabytes = (folder / "results/report.html").stat().st_size / 1e6
        yield within(
            "report, HTML", case, built.seconds, 10, f"{megabytes:.1f} MB; peak {built.peak_mb:.0f} MB"
        )
        if size != "large":
            yield Row("report, Markdown", case, opsweep("report", "-o", "summary.md", cwd=folder).seconds)
            yield Row("report, JUnit", case, opsweep("report", "-o", "junit.xml", cwd=folder).seconds)
    if "tiny" in setting.sizes:
        opsweep("run", "--module-name", "eltwise.unary", cwd=setting.folder)
        yield Row(
            "report, HTML",
            "a real run, with causes and op plots",
            opsweep("report", cwd=setting.folder).seconds,
        )
        yield Row("new", "a catalog op", opsweep("new", "exp", cwd=setting.folder).seconds)
