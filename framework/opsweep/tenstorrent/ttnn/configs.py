"""The axes that set up a core, as TT-NN's own objects. They mean what they mean on `tensix`."""

import math
from collections.abc import Mapping
from typing import Any

from opsweep.errors import Unsupported
from opsweep.ops.call import Plan
from opsweep.tenstorrent.tensix.blocks import blocks_of, tiles
from opsweep.tenstorrent.tensix.memory import CHIPS
from opsweep.tenstorrent.tensix.settings import (
    FLAGS,
    MATMULS,
    factors,
    parse_grid,
    settings_of,
    stated_settings,
)
from opsweep.tenstorrent.ttnn.expressions import ByChip, Value, value_of
from opsweep.tenstorrent.ttnn.memory import GRID


def configs(plan: Plan) -> dict[str, Any]:
    """The op's keyword arguments. With nothing stated there are none, and TT-NN chooses for itself."""
    found: dict[str, Any] = {}
    blocks_of(plan, CHIPS["blackhole"], settings_of(plan, "blackhole"))  # It refuses what no chip takes.
    if stated_settings(plan):
        wormhole, other = (_compute_config(plan, arch) for arch in ("wormhole_b0", "blackhole"))
        found["compute_kernel_config"] = other if other == wormhole else ByChip(wormhole, other)
    if "core_grid" in plan.options:
        rows, columns = parse_grid(plan.options["core_grid"])
        found["core_grid"] = Value({"CoreGrid": {"x": columns, "y": rows}})
    if "program_config" in plan.options:
        found["program_config"] = _program_config(plan, plan.options["program_config"])
    return found


def _compute_config(plan: Plan, arch: str) -> Value:
    """A config has defaults of its own, so each field that is left out is given the op's."""
    kind, settings = "WormholeComputeKernelConfig", settings_of(plan, arch)
    whole = plan.options.get("compute_kernel_config", {})
    fields = {} if isinstance(whole, Mapping) else value_of(whole, "compute kernel config").payload[kind]
    fields = fields | {name: getattr(settings, name) for name in FLAGS}
    return Value({kind: fields | {"math_fidelity": f"MathFidelity.{settings.math_fidelity}"}})


def _program_config(plan: Plan, stated: Any) -> Value:
    """For a dict: the result in equal parts on a grid of cores, a tile at a time."""
    if not isinstance(stated, Mapping):
        return value_of(stated, "program config")
    if plan.op.name not in MATMULS:
        raise Unsupported(f"ttnn.{plan.op.name} has no in0_block_w")
    (a, b), (rows, columns) = factors(plan), GRID
    fields = {
        "compute_with_storage_grid_size": {"CoreCoord": [columns, rows]},
        "in0_block_w": stated["in0_block_w"],
        "out_subblock_h": 1,
        "out_subblock_w": 1,
        "per_core_M": math.ceil(tiles(math.prod(a.shape[-2:-1])) / rows),
        "per_core_N": math.ceil(tiles(math.prod(b.shape[1:][-1:])) / columns),
        "transpose_mcast": False,
        "fuse_batch": False,
    }
    return Value({"MatmulMultiCoreReuseMultiCastProgramConfig": fields})
