"""`compare` and `quantize` on awkward inputs and from a cold start, beside NumPy and torch. One thread."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from harness import Row, Setting, best, process, versus

SHAPES = {"tiny": (32, 32), "typical": (1024, 1024), "large": (10, 1024, 1024)}
FIRST_CALL = "import opsweep; opsweep.compare([1.0], opsweep.quantize([1.0], 'bfloat8_b'))"


def _masked_corrcoef(expected, actual):
    import numpy as np

    want, got = (np.ma.masked_invalid(each.double().numpy().ravel()) for each in (expected, actual))
    error = abs(got - want)
    return np.ma.corrcoef(want, got)[0, 1], error.max(), (error / abs(want)).max()


def _torch_assert_close(expected, actual):
    import torch

    with suppress(AssertionError):
        torch.testing.assert_close(actual, expected.to(actual.dtype), equal_nan=True)


def measure(setting: Setting) -> Iterator[Row]:
    import torch

    from opsweep import compare, quantize

    torch.set_num_threads(1)
    torch.manual_seed(0)
    for size in setting.sizes:
        exact, label = torch.randn(SHAPES[size], dtype=torch.float64), "x".join(map(str, SHAPES[size]))
        half, whole = exact.bfloat16(), (exact * 1000).long()
        ours, theirs = best(partial(compare, exact, half)), best(partial(_masked_corrcoef, exact, half))
        yield versus("compare", label, ours, "np.ma.corrcoef", theirs, 40 if size == "typical" else 0)
        holed = torch.where(exact > 0.5, torch.nan, exact)
        awkward = {
            "bfloat16": (exact, half),
            "float16": (exact, exact.half()),
            "transposed": (exact.mT, half.mT),
            "int32": (whole, whole.int()),
            "a third NaN": (holed, holed.bfloat16()),
            "all wrong": (exact, half * 2),
        }
        for name, pair in awkward.items():
            ours, theirs = best(partial(compare, *pair), 0.2), best(partial(_torch_assert_close, *pair), 0.2)
            yield versus("compare", f"{label}, {name}", ours, "torch.testing.assert_close", theirs)
        single = exact.float()
        for name, values in {"whole blocks": single, "rows of 4": single.reshape(-1, 4)}.items():
            seconds = best(partial(quantize, values, "bfloat8_b", "device"), 0.2)
            yield Row("quantize", f"{label}, device, {name}", seconds)

    alone = process([sys.executable, "-c", "import torch"], setting.folder).seconds
    for name in "no compile cache", "with the cache":
        cache = str(setting.folder / "cache")
        started = process([sys.executable, "-c", FIRST_CALL], setting.folder, NUMBA_CACHE_DIR=cache)
        yield versus("first compare", f"whole process, {name}", started.seconds, "import torch", alone)
