import enum
import math

import pytest
import torch
import ttnn
from hypothesis import given
from hypothesis import strategies as st

from opsweep.errors import InputError
from opsweep.tenstorrent.ttmetal import values as codec
from opsweep.values import Objects, dumps, loads, plain, vector_id

GRID = "ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(3, 1))])"
SHARD = f"ttnn.ShardSpec({GRID}, [32, 64], ttnn.ShardOrientation.COL_MAJOR)"
ND_SHARD = (
    f"ttnn.NdShardSpec(ttnn.Shape([2, 32, 32]), {GRID}, ttnn.ShardOrientation.ROW_MAJOR, "
    "ttnn.ShardDistributionStrategy.ROUND_ROBIN_1D)"
)
AS_TYPED = [
    "ttnn.bfloat8_b",
    "ttnn.TILE_LAYOUT",
    "ttnn.DRAM_MEMORY_CONFIG",
    "ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG",
    "ttnn.MathFidelity.HiFi2",
    "ttnn.ShardStrategy.BLOCK",
    "ttnn.exp",
    "ttnn.transformer.concatenate_heads",
    "ttnn.CoreGrid(x=8, y=4)",
    "ttnn.MeshShape([2, 4])",
    "ttnn.Tile([16, 32], False)",
    "ttnn.Tile([16, 32], True)",
    "ttnn.UnaryWithParam(ttnn.UnaryOpType.GELU, 1.0)",
    "ttnn.MemoryConfig(ttnn.TensorMemoryLayout.WIDTH_SHARDED, ttnn.BufferType.DRAM)",
    f"ttnn.MemoryConfig(ttnn.TensorMemoryLayout.BLOCK_SHARDED, ttnn.BufferType.L1, {SHARD})",
    f"ttnn.MemoryConfig(ttnn.BufferType.L1, {ND_SHARD})",
    "ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.LoFi)",
    "ttnn.WormholeComputeKernelConfig(fp32_dest_acc_en=True, math_fidelity=ttnn.MathFidelity.LoFi)",
    f"ttnn.Conv2dConfig(core_grid={GRID}, weights_dtype=ttnn.bfloat8_b)",
    "ttnn.Op2DSliceConfig(num_slices=4, slice_type=ttnn.Op2DSliceConfig.SliceTypeEnum.DRAMSliceWidth)",
    "ttnn.SoftmaxDefaultProgramConfig()",
    "ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(compute_with_storage_grid_size=ttnn.CoreCoord(8, 4), "
    "fuse_batch=True, fused_activation=ttnn.UnaryWithParam(ttnn.UnaryOpType.SILU), in0_block_w=1, "
    "mcast_in0=False, out_block_h=4, out_block_w=2, out_subblock_h=1, out_subblock_w=1, per_core_M=4, "
    "per_core_N=2)",
]


@pytest.mark.parametrize("typed", AS_TYPED)
def test_a_value_reads_as_typed_and_comes_back(typed):
    value = eval(typed)
    text = dumps({"nested": [(value,)]})
    assert plain(text) == {"nested": [(typed,)]}
    ((again,),) = loads(text)["nested"]
    assert type(again) is type(value)
    assert dumps(again) == dumps(value)
    assert codec.source(codec.encode(value)[1]) == typed


def test_every_public_enum_member_and_op_comes_back():
    kinds = [it for it in vars(ttnn).values() if isinstance(it, type) and issubclass(it, enum.Enum)]
    values = [*{member for kind in kinds for member in kind}, *ttnn.query_registered_operations(True)]
    objects = Objects()
    texts = [dumps(value, objects) for value in values]
    assert len(set(texts)) == len(values) > 700
    assert [text for value, text in zip(values, texts, strict=True) if loads(text, objects) != value] == []
    assert sum("$object" in text for text in texts) < 5


def test_ids_are_pinned():
    text = dumps({"dtype": ttnn.bfloat16, "grid": ttnn.CoreGrid(y=2, x=1)})
    assert text == (
        '{"dtype":{"$value":["ttnn.bfloat16","ttnn","bfloat16"]},'
        '"grid":{"$value":["ttnn.CoreGrid(x=1, y=2)","ttnn",{"CoreGrid":{"x":1,"y":2}}]}}'
    )
    assert vector_id("add", "nightly", text) == "6535d07760f9b2f1"


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b, ttnn.int32, ttnn.uint32])
def test_tensors_that_differ_in_one_element_stay_apart(dtype):
    data = torch.ones(40, 50, dtype=torch.float32 if "FLOAT" in dtype.name else torch.int32)
    first = ttnn.from_torch(data, dtype, layout=ttnn.TILE_LAYOUT)
    data[20, 25] = 2
    second = ttnn.from_torch(data, dtype, layout=ttnn.TILE_LAYOUT)
    assert plain(dumps(first)) != plain(dumps(second))
    again = loads(dumps(second))
    assert (again.dtype, again.layout) == (dtype, ttnn.TILE_LAYOUT)
    assert ttnn.to_torch(again).tolist() == data.tolist()


def test_state_that_no_constructor_takes_is_looked_up_in_the_module():
    typed = f"ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, {SHARD})"
    flagged = eval(typed)
    flagged.experimental_set_per_core_allocation(True)
    objects = Objects()
    assert dumps(flagged, objects) != dumps(eval(typed))
    assert repr(loads(dumps(flagged, objects), objects)) == repr(flagged)


def test_a_value_with_nothing_to_tell_it_by_is_refused():
    with pytest.raises(InputError, match="build it inside `run`"):
        dumps(ttnn.ReaderConfigDescriptor())


@pytest.mark.parametrize(
    "payload",
    [
        "os.system",
        "__builtins__",
        "Tensor.__init__",
        "exp; import os",
        {"open_device": {"device_id": 0}},
        {"Config": {}},
        {"CoreGrid": {"x=print(1), y": 1}},
        {"CoreCoord": [1, 2], "Shape": [[1]]},
        (1, 2),
    ],
)
def test_payloads_outside_the_format_are_refused(payload):
    for read in (codec.decode, codec.source):
        with pytest.raises(InputError):
            read(payload)


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ("open_device", "is no enum member"),
        ("CONFIG", "is no enum member"),
        ("MathFidelity.HiFi9", "has no ttnn.MathFidelity.HiFi9"),
        ({"CoreCoord": [1]}, r"can't build ttnn.CoreCoord\(1\)"),
    ],
)
def test_what_this_ttnn_lacks_is_named(payload, message):
    with pytest.raises(InputError, match=message):
        codec.decode(payload)


KINDS = st.sampled_from(["CoreCoord", "CoreRange", "CoreRangeSet", "MemoryConfig", "Shape", "ShardSpec"])
LEAVES = st.none() | st.integers(-2, 40) | st.just(math.nan) | st.sampled_from(["BufferType.L1", "os", ""])


@given(st.recursive(LEAVES, lambda it: st.lists(it) | st.dictionaries(KINDS, st.lists(it), max_size=1)))
def test_any_payload_gives_a_value_or_a_clear_error(payload):
    try:
        value = codec.decode(payload)
    except InputError:
        return
    assert repr(eval(codec.source(payload))) == repr(value)
