"""Every catalog op's call, put to TT-NN's own argument checks on the mock cluster."""

from types import SimpleNamespace

import pytest
import ttnn

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.errors import Unsupported
from opsweep.ops import CATALOG

pytestmark = pytest.mark.xdist_group("mapping")
ABSENT = {"argmin", "flip", "log_softmax", "logsumexp"} | {
    f"{name}_bw" for name in ("linear", "log_softmax", "matmul", "mean", "mish", "softmax", "sum")
}
SHAPES = {"addmm": {"shape": [64, 64]}, "outer": {"shape": [64]}, "prelu": {"input_b_shape": [2, 1, 1]}}


def plan(op, module=None, **axes):
    dtype = "int32" if CATALOG[op].takes == "integer" else "bfloat16"
    shapes = {} if "scalar" in axes else SHAPES.get(op, {})
    return trial.plan({"op": op, "shape": [1, 2, 64, 64], "dtype": dtype, **shapes, **axes}, 1, module)


@pytest.fixture(scope="module")
def attempt(openable):
    backend = get_backend("ttnn")
    backend.prepare()

    def attempt(op, module=None, **axes):
        """The outputs of an op that needs no kernel; None for one that got as far as compiling its first."""
        try:
            return backend.execute(trial.draw(plan(op, module, **axes)), device).outputs
        except RuntimeError as error:
            if "Failed to generate binaries" not in str(error):
                raise
        return None

    with backend.open() as device:
        attempt.backend = backend
        yield attempt


@pytest.mark.parametrize("op", sorted(CATALOG.keys() - ABSENT))
def test_ttnn_accepts_the_call(attempt, op):
    def mapped(extra):
        try:
            attempt.backend.check(plan(op, **extra))
        except Unsupported:
            return False
        return True

    wider = "int32" if CATALOG[op].takes == "integer" else "float32"
    optional = {"output_dtype": wider, "output_memory_config": "l1", "fast_and_approximate_mode": True}
    stated = {axis: value for axis, value in optional.items() if mapped({axis: value})}
    attempt(op, **stated)
    if CATALOG[op].scalar and mapped({"scalar": 3}):
        attempt(op, scalar=3, **stated)


@pytest.mark.parametrize("op", sorted(ABSENT))
def test_an_op_that_ttnn_lacks_is_not_run(attempt, op):
    assert not hasattr(ttnn, op)
    with pytest.raises(Unsupported, match=f"TT-NN has no op for {op}"):
        attempt(op)


@pytest.mark.parametrize(
    ("op", "axes"),
    [
        ("div_bw", {"grad_dtype": "bfloat8_b"}),
        ("rdiv", {"round_mode": "trunc"}),
        ("gelu", {"approximate": "tanh"}),
        ("logit", {"epsilon": 0.01}),
        ("logit_bw", {"epsilon": 0.01}),
        ("mse_loss", {"reduction": "none"}),
        ("typecast", {"output_dtype": "bfloat8_b"}),
        ("exp", {"memory_config": "height_sharded", "output_memory_config": "height_sharded"}),
        ("exp", {"memory_config": {"strategy": "block_sharded", "grid": (4, 2)}}),
        ("add", {"layout": "row_major"}),
    ],
)
def test_ttnn_accepts_other_arguments(attempt, op, axes):
    assert attempt(op, **axes) is None


def test_ttnns_own_memory_configs_pass_through(attempt):
    sharded = ttnn.create_sharded_memory_config([128, 64], ttnn.CoreGrid(x=2, y=2), ttnn.ShardStrategy.BLOCK)
    for config in (ttnn.L1_MEMORY_CONFIG, ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG, sharded):
        assert attempt("exp", memory_config=config) is None


def test_a_wrong_call_is_told_from_a_valid_one(attempt):
    with pytest.raises(RuntimeError, match="TT_FATAL"):
        attempt("matmul", input_b_shape=[1, 2, 96, 64])


@pytest.mark.parametrize(
    ("axes", "reason"),
    [
        ({"dtype": "float16"}, "TT-NN has no float16"),
        ({"layout": "strided"}, "TT-NN has no strided layout"),
        ({"dtype": "bfloat8_b", "layout": "row_major"}, "bfloat8_b needs tile layout"),
        ({"output_dtype": "float32"}, "ttnn.exp takes no output dtype"),
    ],
)
def test_what_ttnn_cannot_do_is_not_run(attempt, axes, reason):
    with pytest.raises(Unsupported, match=reason):
        attempt("exp", **axes)


@pytest.mark.parametrize(
    ("memory", "status"), [("l1", "FAIL_L1_OUT_OF_MEM"), ("dram", "FAIL_ASSERT_EXCEPTION")]
)
def test_the_real_allocators_errors_are_told_apart(attempt, memory, status):
    def kernel(a):
        config = getattr(ttnn, f"{memory.upper()}_MEMORY_CONFIG")
        return ttnn.empty([64, 2**15, 2**14], ttnn.bfloat16, ttnn.TILE_LAYOUT, a.device(), config)

    with pytest.raises(RuntimeError, match="Out of Memory") as raised:
        attempt("exp", SimpleNamespace(kernel=kernel))
    assert attempt.backend.classify(str(raised.value)) == status


def test_a_kernel_gets_tensors_on_the_device(attempt):
    seen = []

    def kernel(a):
        seen.append((a.storage_type(), a.dtype, a.memory_config().shard_spec.shape))
        return a

    module = SimpleNamespace(kernel=kernel)
    (output,) = attempt("exp", module, dtype="bfloat8_b", memory_config="height_sharded")
    assert seen == [(ttnn.StorageType.DEVICE, ttnn.bfloat8_b, [32, 64])]
    assert output.shape == (1, 2, 64, 64)
