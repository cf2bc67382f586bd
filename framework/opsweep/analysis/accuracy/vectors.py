"""The worst inputs as vectors that `run` replays."""

import json
import math
from collections.abc import Iterator
from typing import Any

from opsweep.analysis.accuracy.records import Accuracy
from opsweep.inputs import special
from opsweep.model import Vector
from opsweep.runner.pinned import Pinned
from opsweep.values import dumps, vector_id

SUITE = "accuracy"
_SHAPE = [32, 32]
"""Large enough for a kernel's vectorised path, which took the input in the sweep."""


def worst_vectors(found: Accuracy, module: str | None, ulp: float | None) -> Iterator[Pinned]:
    """In each, every element is that input. `ulp` becomes their threshold."""
    module = module or f"every_input.{found.op}"
    for sample in (*found.wrong, *found.worst):
        values = sample.input if isinstance(sample.input, tuple) else (sample.input,)
        axes: dict[str, Any] = {"shape": _SHAPE}
        for name, value in zip(found.operands, values, strict=True):
            # A uniform range takes neither the sign of a zero nor what isn't finite.
            plain = value != 0 and math.isfinite(value)
            axes[f"{name}_range"] = (value, value) if plain else special(values=[value], share=1)
        if ulp is not None:
            axes["ulp"] = ulp
        params = json.dumps(json.loads(found.axes) | json.loads(dumps(axes)), separators=(",", ":"))
        yield Pinned(Vector(vector_id(module, SUITE, params), module, SUITE, params), 0, found.backend)
