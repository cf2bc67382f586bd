"""A `memory_config` axis as TT-NN's own object. The names and fields mean what they mean on `tensix`."""

from typing import Any

from msgspec.structs import replace

from opsweep.ops.call import Slot
from opsweep.tenstorrent.tensix.memory import CHIPS, parse_memory_config, shard_shape
from opsweep.tenstorrent.tensix.settings import is_tiled
from opsweep.tenstorrent.ttnn.expressions import Value, value_of

# Both Wormhole and Blackhole have this many rows and columns of cores free for ops.
GRID = (8, 8)
_WIDEST = CHIPS["blackhole"]


def memory_config(stated: Any, slot: Slot | None) -> Value | None:
    """`slot` is None for the output, whose shards TT-NN works out unless they are stated."""
    if stated is None:
        return None
    if hasattr(stated, "memory_layout") and (stated.shard_spec or stated.nd_shard_spec):
        return value_of(stated, "memory config")
    config = parse_memory_config(stated)
    if not config.strategy.endswith("_sharded"):
        return Value(f"{config.strategy.upper()}_MEMORY_CONFIG")
    rows, columns = config.grid or GRID
    if not (shard := config.shard_shape) and slot:
        shard = shard_shape(
            replace(config, grid=(rows, columns)), slot.shape, is_tiled(slot), _WIDEST, slot.name
        )
    if not shard:
        return Value(f"L1_{config.strategy.upper()}_MEMORY_CONFIG")
    cores = {"CoreRange": [{"CoreCoord": [0, 0]}, {"CoreCoord": [columns - 1, rows - 1]}]}
    spec = [{"CoreRangeSet": [[cores]]}, list(shard), f"ShardOrientation.{config.orientation.upper()}"]
    layout = f"TensorMemoryLayout.{config.strategy.upper()}"
    return Value({"MemoryConfig": [layout, "BufferType.L1", {"ShardSpec": spec}]})
