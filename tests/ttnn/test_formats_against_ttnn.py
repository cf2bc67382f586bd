"""The host rounding and the modelled allocator, against the real wheel on a mock cluster."""

from functools import partial

import numpy as np
import pytest
import torch
import ttnn

from opsweep import quantize
from opsweep.errors import Unsupported
from opsweep.formats import get_format
from opsweep.tenstorrent.tensix.memory import CHIPS, Memory, MemoryConfig, parse_memory_config

SHAPES = [
    (1,),
    (45,),
    (1, 1),
    (3, 7),
    (32, 32),
    (33, 513),
    (2, 5, 1100),
    (2, 3, 40, 17),
    (2, 1, 3, 2, 50),
    (1, 2, 1, 2, 3, 16),
]


def samples(shape, random):
    """Ordinary values, any bits at all, and blocks with close exponents at both ends of the range."""
    bits = random.integers(0, 2**32, shape, dtype=np.uint32)
    yield random.normal(size=shape).astype(np.float32)
    yield bits.view(np.float32)
    for lowest in (0, 3, 120, 248):
        near = bits & 0x807FFFFF | random.integers(lowest, lowest + 8, shape, dtype=np.uint32) << 23
        yield near.view(np.float32)
        yield (near & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize("dtype", [ttnn.bfloat8_b, ttnn.bfloat4_b], ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_host_rounding_is_ttnns_bit_for_bit(shape, dtype):
    for values in map(torch.from_numpy, samples(shape, np.random.default_rng(0))):
        theirs = ttnn.to_torch(ttnn.from_torch(values, dtype=dtype, layout=ttnn.TILE_LAYOUT))
        assert torch.equal(quantize(values, dtype).view(torch.int32), theirs.view(torch.int32))


def test_ttnns_own_objects_are_understood():
    assert [get_format(each).name for each in (ttnn.bfloat16, ttnn.uint32)] == ["bfloat16", "uint32"]
    assert parse_memory_config(ttnn.L1_MEMORY_CONFIG) == MemoryConfig("l1")
    sharded = ttnn.create_sharded_memory_config((256, 64), ttnn.CoreGrid(y=4, x=2), ttnn.ShardStrategy.BLOCK)
    assert parse_memory_config(sharded) == MemoryConfig("block_sharded", (4, 2), (64, 32))


@pytest.fixture(scope="module")
def card(openable):
    device = ttnn.open_device(device_id=0)
    yield device
    ttnn.close_device(device)


def sharded(kind, shard, rows, columns, orientation="ROW_MAJOR"):
    cores = ttnn.CoreRangeSet({ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(columns - 1, rows - 1))})
    spec = ttnn.ShardSpec(cores, shard, getattr(ttnn.ShardOrientation, orientation))
    return ttnn.MemoryConfig(getattr(ttnn.TensorMemoryLayout, f"{kind}_SHARDED"), ttnn.BufferType.L1, spec)


def fate(allocate):
    try:
        allocate()
    except (RuntimeError, Unsupported) as error:
        return "out of memory" if "Out of Memory" in str(error) else "invalid"
    return "fits"


def test_the_model_allocates_and_refuses_as_ttnn_does(card):
    chip = CHIPS["wormhole_b0"]
    l1, dram = (ttnn.get_memory_view(card, kind) for kind in (ttnn.BufferType.L1, ttnn.BufferType.DRAM))
    assert (l1.num_banks, l1.total_bytes_per_bank) == (chip.grid[0] * chip.grid[1], chip.l1_bank_bytes)
    assert (dram.num_banks, dram.total_bytes_per_bank) == (chip.dram_banks, chip.dram_bank_bytes)

    shards = [(32, 64), (32, 32), (48, 64), (256, 32), (64, 32), (96, 32)]
    cases = [
        ((2, 100, 50), ttnn.bfloat16, sharded(kind, shard, *grid, orientation))
        for kind in ("HEIGHT", "WIDTH", "BLOCK")
        for shard in shards
        for grid in ((1, 1), (1, 8), (4, 2), (2, 4), (8, 8))
        for orientation in ("ROW_MAJOR", "COL_MAJOR")
    ]
    # The most tiles that one core holds, and one more.
    for dtype, most in (
        (ttnn.float32, 340),
        (ttnn.bfloat16, 680),
        (ttnn.bfloat8_b, 1280),
        (ttnn.bfloat4_b, 2418),
    ):
        cases += [((32 * n, 32), dtype, sharded("HEIGHT", (32 * n, 32), 1, 1)) for n in (most, most + 1)]
    cases += [((32 * n, 32), ttnn.bfloat16, ttnn.L1_MEMORY_CONFIG) for n in (64 * 680, 64 * 680 + 1)]
    fates = set()
    for shape, dtype, config in cases:
        real = fate(
            partial(ttnn.allocate_tensor_on_device, ttnn.Shape(shape), dtype, ttnn.TILE_LAYOUT, card, config)
        )
        modelled = partial(
            Memory(chip).allocate, "a", shape, get_format(dtype), True, parse_memory_config(config)
        )
        assert fate(modelled) == real, (shape, dtype, config)
        fates.add(real)
    assert len(fates) == 3
