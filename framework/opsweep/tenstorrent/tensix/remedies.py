"""For `explain`: what the matrix unit gives at each setting, and the cheapest one that passes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from torch import Tensor

from opsweep import trial
from opsweep.backends import Arithmetic, Execution
from opsweep.formats import FORMATS, Format
from opsweep.ops.call import Call
from opsweep.tenstorrent.tensix.arithmetic import bit_for_bit
from opsweep.tenstorrent.tensix.kernels import run
from opsweep.tenstorrent.tensix.settings import FAST, FIDELITIES, FLAGS, MATMULS, SUMS, Settings

if TYPE_CHECKING:
    from opsweep.tenstorrent.tensix import TensixBackend


def at_each_setting(backend: TensixBackend, call: Call, formats: Sequence[Format]) -> Iterator[Arithmetic]:
    """The vector's own settings come first. A kernel may have been given others, or have ignored them."""
    own, chip = backend.settings(call), backend.chip
    if len(call.operands) != len(call.op.operands) or not bit_for_bit(call, chip, own, formats[0]):
        return
    plain, expected = dataclasses.replace(call, kernel=None), trial.reference(call)

    def outputs(settings: Settings) -> list[Tensor]:
        function = bit_for_bit(call, chip, settings, formats[0])
        return run(plain, formats.__getitem__, backend.rounding(call), True, function).outputs

    def passes(result: list[Tensor]) -> bool:
        return all(trial.judge(call, expected, Execution(result, dtypes=(formats[0].name,)), backend))

    results = {each: outputs(each) for each in dict.fromkeys([*_cheapest_first(call, own), own])}
    remedy = next((each for each, result in results.items() if passes(result)), None)
    for each in sorted(results, key=lambda each: each != own):
        if each.on_matrix_unit:
            bits = 32 if each.fp32_dest_acc_en else 16
            name = f"The matrix unit, at {each.math_fidelity} with a {bits}-bit accumulator,"
            yield Arithmetic(name, results[each], _advice(own, each, remedy))


def _cheapest_first(call: Call, own: Settings) -> list[Settings]:
    """Each phase takes as long as the first. A 32-bit accumulator only halves the tiles that a core holds."""
    if call.op.name in MATMULS:
        return [
            replace(own, math_fidelity=fidelity, fp32_dest_acc_en=wide, packer_l1_acc=in_l1)
            for fidelity, wide, in_l1 in product(
                FIDELITIES, (False, True), (own.packer_l1_acc, not own.packer_l1_acc)
            )
        ]
    can_be_exact = call.op.name in (*SUMS, "mul") and not any(
        FORMATS[each.dtype].is_block for each in call.operands
    )
    return [own, replace(own, on_matrix_unit=False)] if can_be_exact else [own]


def _advice(own: Settings, found: Settings, remedy: Settings | None) -> str:
    start = "" if found == own else f"The vector's settings have {_differences(own, found)}. "
    if remedy is None:
        return f"{start}No setting would pass."
    return f"{start}The cheapest setting that would pass is {_differences(remedy, found)}."


def _differences(settings: Settings, other: Settings) -> str:
    """As axes."""
    axes: dict[str, Any] = {
        name: getattr(settings, name)
        for name in ("math_fidelity", *FLAGS)
        if getattr(settings, name) != getattr(other, name)
    }
    if settings.on_matrix_unit != other.on_matrix_unit:
        axes[FAST] = False
    return ", ".join(f"{name}={value}" for name, value in axes.items())
