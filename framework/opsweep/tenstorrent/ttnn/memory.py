"""A `memory_config` axis as TT-NN's own object. The names and fields mean what they mean on `tensix`."""

from typing import Any

from msgspec.structs import replace

from opsweep.errors import Unsupported
from opsweep.ops.call import Slot
from opsweep.tenstorrent.tensix.memory import CHIPS, parse_memory_config, shard_shape
from opsweep.tenstorrent.ttnn.expressions import Value, codec

# Both Wormhole and Blackhole have this many rows and columns of cores free for ops.
_GRID = (8, 8)
_WIDEST = CHIPS["blackhole"]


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
    rows, columns = config.grid or _GRID
    if not (shard := config.shard_shape) and slot:
        tiled = slot.layout in (None, "tile")
        shard = shard_shape(replace(config, grid=(rows, columns)), slot.shape, tiled, _WIDEST, slot.name)
    if not shard:
        return Value(f"L1_{config.strategy.upper()}_MEMORY_CONFIG")
    cores = {"CoreRange": [{"CoreCoord": [0, 0]}, {"CoreCoord": [columns - 1, rows - 1]}]}
    spec = [{"CoreRangeSet": [[cores]]}, list(shard), f"ShardOrientation.{config.orientation.upper()}"]
    layout = f"TensorMemoryLayout.{config.strategy.upper()}"
    return Value({"MemoryConfig": [layout, "BufferType.L1", {"ShardSpec": spec}]})
