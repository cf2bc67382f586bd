"""Put a mismatch into words: how many elements, which is the worst, where it is, and the limit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor

from opsweep.comparison.criteria import Criteria
from opsweep.comparison.measuring import Measurement
from opsweep.formats import Format
from opsweep.formats.rounding import as_tensor


def number(value: float) -> str:
    """Enough digits to tell two float32 values apart."""
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def share(count: int, size: int) -> str:
    return f"{count:,} of {size:,} element{'s' * (size != 1)} ({100 * count / size:.3g}%)"


def pcc_text(pcc: float | None) -> str:
    """Rounded down, so that a PCC under its limit never reads as equal to it."""
    return "undefined" if pcc is None else f"{np.floor(pcc * 1e6) / 1e6:.6f}"


class Scene(Struct, frozen=True):
    """What was compared, so that a message can quote single elements."""

    expected: Tensor
    actual: Tensor
    form: Format
    inputs: Any

    def element(self, position: int) -> str:
        index = tuple(map(int, np.unravel_index(position, self.actual.shape)))
        got, want = self.actual[index].item(), self.expected[index].item()
        values = (got, want) if self.form.bits == 64 else (number(got), number(want))
        return "at {}: got {}, expected {}{}".format(list(index), *values, self._inputs_at(index))

    def named_inputs(self) -> dict[str, Tensor]:
        given = [self.inputs] if isinstance(self.inputs, (Tensor, np.ndarray)) else self.inputs or ()
        if not isinstance(given, Mapping):
            given = {"input" if len(given) == 1 else f"input {n}": each for n, each in enumerate(given)}
        return {name: as_tensor(each) for name, each in given.items()}

    def _inputs_at(self, index: tuple[int, ...]) -> str:
        try:
            values = {
                name: each.expand(self.actual.shape)[index] for name, each in self.named_inputs().items()
            }
        except RuntimeError:
            return ""  # The op is not elementwise, so no one input is behind the element.
        quoted = ", ".join(f"{name} = {number(each.item())}" for name, each in values.items())
        return f", for {quoted}" if quoted else ""

    def all_zero(self) -> bool:
        return not _nonzero(self.actual) and _nonzero(self.expected)


def _nonzero(tensor: Tensor) -> bool:
    # Looking at one element first spares nearly every failure a pass over the tensor.
    return tensor[(0,) * tensor.ndim].item() != 0 or bool(tensor.to(torch.float64).any())


def misplaced(scene: Scene, found: Measurement) -> str:
    count = share(found.misplaced, found.size)
    return f"wrong NaN or infinity in {count}, the first {scene.element(found.misplaced_at)}"


def past_thresholds(scene: Scene, found: Measurement, criteria: Criteria) -> str:
    stated = {"atol": criteria.atol, "rtol": criteria.rtol, "ulp": criteria.ulp}
    limits = ", ".join(f"{name} {limit:g}" for name, limit in stated.items() if limit is not None)
    return f"{share(found.over, found.size)} past the limit of {limits}, {_worst(scene, found)}"


def unequal(scene: Scene, found: Measurement) -> str:
    return f"{share(found.over, found.size)} unequal (integers must be exact), {_worst(scene, found)}"


def past_worst(scene: Scene, found: Measurement, limit: float) -> str:
    count = share(found.over, found.size)
    excess = f"{found.worst:.3g} ULP over the floor"
    return f"{count} past the limit of {limit:g} ULP over the floor, {_worst(scene, found)} ({excess})"


def past_overall(scene: Scene, found: Measurement, limit: float) -> str:
    mean = f"the mean error of {found.finite:,} elements is {found.mean:.3g} ULP over the floor"
    return f"{mean}, past the limit of {limit:.3g}, {_worst(scene, found)}"


def low_pcc(scene: Scene, found: Measurement, limit: float) -> str:
    text = f"PCC {pcc_text(found.pcc)} over {found.finite:,} elements is under the limit of {limit:g}"
    if found.floor_pcc is None or found.floor_pcc < limit:
        text += f" (so is the floor's in {scene.form}, {pcc_text(found.floor_pcc)})"
    return text if found.atol_at < 0 else f"{text}, the worst {scene.element(found.atol_at)}"


def _worst(scene: Scene, found: Measurement) -> str:
    return f"the worst {scene.element(found.worst_at)}"
