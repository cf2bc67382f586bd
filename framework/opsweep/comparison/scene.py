"""One result beside its reference, with all that it is judged by."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from torch import Tensor

from opsweep.comparison.criteria import Criteria
from opsweep.formats import Format, as_tensor


class Scene(Struct, frozen=True):
    """The tensors are on the host, and have one shape."""

    expected: Tensor
    actual: Tensor
    form: Format
    rounding: str = "host"
    criteria: Criteria = Criteria()
    scale: Tensor | None = None
    per_scale: float = 1.0
    """`scale * per_scale` is each element's noise. They are apart to spare a pass over the tensor."""
    inputs: Any = None
    """The inputs of an elementwise op, as a list or by name, for a message to quote."""

    @property
    def noise(self) -> Tensor | float:
        return 0.0 if self.scale is None else self.scale.double() * self.per_scale

    def named_inputs(self) -> dict[str, Tensor]:
        given = [self.inputs] if isinstance(self.inputs, (Tensor, np.ndarray)) else self.inputs or ()
        if not isinstance(given, Mapping):
            given = {"input" if len(given) == 1 else f"input {n}": each for n, each in enumerate(given)}
        return {name: as_tensor(each) for name, each in given.items()}
