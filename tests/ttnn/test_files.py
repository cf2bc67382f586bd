"""Values as real TT-NN serializes them, against what generating the same module stores."""

import json

import pytest
import torch
import ttnn

from opsweep.model import Vector
from opsweep.tenstorrent.ttmetal.notation import read_value
from opsweep.tenstorrent.ttmetal.serializer import write_vector
from opsweep.values import dumps

GRID = ttnn.CoreCoord(8, 4)
BLOCKS = {"in0_block_w": 2, "out_subblock_h": 1, "out_subblock_w": 1, "per_core_M": 2, "per_core_N": 1}
VALUES = [
    ttnn.bfloat4_b,
    ttnn.ROW_MAJOR_LAYOUT,
    ttnn.MathFidelity.HiFi2,
    ttnn.ShardStrategy.WIDTH,
    ttnn.DRAM_MEMORY_CONFIG,
    ttnn.L1_BLOCK_SHARDED_MEMORY_CONFIG,
    ttnn.create_sharded_memory_config((64, 256), ttnn.CoreGrid(y=1, x=4), ttnn.ShardStrategy.WIDTH),
    ((1, 2), [ttnn.CoreGrid(y=2, x=4), ttnn.bfloat16], None),
    ttnn.MatmulMultiCoreReuseProgramConfig(compute_with_storage_grid_size=GRID, **BLOCKS),
    ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
        compute_with_storage_grid_size=GRID, **BLOCKS, transpose_mcast=False, fused_activation=None
    ),
    ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
        compute_with_storage_grid_size=GRID, **BLOCKS, fuse_batch=True, fused_activation=None, mcast_in0=True
    ),
    torch.tensor([[1, 2], [3, 4]]),
    torch.bfloat16,
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_serialized_value_reads_as_the_generated_one(value):
    name = f"{type(value).__module__}.{type(value).__name__}"
    serialized = {"type": name, "data": value.to_json()} if hasattr(value, "to_json") else str(value)
    assert read_value(serialized) == dumps(value)


@pytest.mark.parametrize("value", VALUES[:-2], ids=lambda value: type(value).__name__)
def test_ttnn_rebuilds_what_we_write(value):
    written = write_vector(Vector("", "m", "s", dumps({"p": value})), "safe")["p"]
    if isinstance(written, dict):
        enums = {"buffer_type": ttnn.BufferType, "memory_layout": ttnn.TensorMemoryLayout}
        data = written["data"] | {name: kind[written["data"][name]].value for name, kind in enums.items()}
        rebuilt = ttnn.MemoryConfig.from_json(json.dumps(data))
    else:
        rebuilt = eval(written, {"ttnn": ttnn, "DataType": ttnn.DataType, "Layout": ttnn.Layout})
    assert repr(rebuilt) == repr(value)
