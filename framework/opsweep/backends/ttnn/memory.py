"""A `memory_config` axis as TT-NN's own object. The names and fields mean what they mean on `tensix`."""

import math
from typing import Any

from opsweep.backends.tensix.memory import TILE, MemoryConfig, parse_memory_config
from opsweep.backends.ttnn.expressions import Value, codec
from opsweep.errors import Unsupported
from opsweep.ops.call import Slot

# Both Wormhole and Blackhole have this many rows and columns of cores free for ops.
_GRID = (8, 8)


def memory_config(stated: Any, slot: Slot | None) -> Value | None:
    """`slot` is None for the output, whose shards TT-NN works out unless they are stated."""
    if stated is None:
        return None
    if hasattr(stated, "memory_layout") and (stated.shard_spec or stated.nd_shard_spec):
        if known := codec().encode(stated):
            return Value(known[1])
        raise Unsupported("this memory config has experimental settings; pass it in a module's own `run`")
    config = parse_memory_config(stated)
    if not config.strategy.endswith("_sharded"):
        return Value(f"{config.strategy.upper()}_MEMORY_CONFIG")
    shard = config.shard_shape or (slot and _smallest_shard(config, slot))
    if not shard:
        return Value(f"L1_{config.strategy.upper()}_MEMORY_CONFIG")
    rows, columns = config.grid or _GRID
    cores = {"CoreRange": [{"CoreCoord": [0, 0]}, {"CoreCoord": [columns - 1, rows - 1]}]}
    spec = [{"CoreRangeSet": [[cores]]}, list(shard), f"ShardOrientation.{config.orientation.upper()}"]
    layout = f"TensorMemoryLayout.{config.strategy.upper()}"
    return Value({"MemoryConfig": [layout, "BufferType.L1", {"ShardSpec": spec}]})


def _smallest_shard(config: MemoryConfig, slot: Slot) -> tuple[int, int]:
    unit = TILE if slot.layout in (None, "tile") else 1
    *outer, height, width = (1, 1, *slot.shape)
    rows, columns = config.grid or _GRID
    down, across = (rows, columns) if config.orientation == "row_major" else (columns, rows)
    if config.strategy != "block_sharded":
        down, across = (rows * columns, 1) if config.strategy == "height_sharded" else (1, rows * columns)
    units_high = math.prod(outer) * math.ceil(height / unit)
    return math.ceil(units_high / down) * unit, math.ceil(width / unit / across) * unit
