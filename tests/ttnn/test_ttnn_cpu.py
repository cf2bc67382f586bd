"""ttnn-cpu takes over the `ttnn` of its process, so all of it runs in workers."""

import pytest

from opsweep.ops import CATALOG

pytestmark = pytest.mark.xdist_group("ttnn-cpu")

CASES = """
import torch
import torch.nn.functional as F
import ttnn
from tests.ttnn.utils_for_testing import assert_with_pcc, check_with_pcc

X = torch.linspace(-3, 3, 64 * 32).reshape(64, 32).bfloat16()


def put(tensor, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, **options):
    return ttnn.from_torch(tensor, dtype, layout=layout, device=DEVICE, **options)


def same(expected, actual):
    actual = ttnn.to_torch(actual)
    close = expected.shape == actual.shape and torch.allclose(expected.float(), actual.float(), 0.02, 0.02)
    return close, f"{expected} vs {actual}"


def pass_packer_rounds_ties_away():
    result = ttnn.add(put(torch.tensor([[128.0]])), 0.5)
    return ttnn.to_torch(result).item() == 129, ""


def pass_block_floats_round_twice():
    block = torch.tensor([[27.375, 56.25, -60.25, -87.5, 64.5, 2.71875]])
    stored = ttnn.to_torch(ttnn.typecast(put(block), ttnn.bfloat8_b)).tolist()
    return stored == [[28, 57, -61, -88, 65, 3]], str(stored)


def pass_padding_wipes_the_last_block():
    result = ttnn.to_torch(ttnn.reciprocal(put(torch.rand(32, 20) + 1, ttnn.bfloat8_b)))
    return bool((result[:, :16] != 0).all() and (result[:, 16:] == 0).all()), ""


def pass_results_are_real_tensors_that_say_where_they_are():
    result = ttnn.add(put(X, memory_config=ttnn.L1_MEMORY_CONFIG), put(X), dtype=ttnn.bfloat8_b)
    assert isinstance(result, ttnn.Tensor) and ttnn.is_tensor_storage_on_device(result)
    assert (result.dtype, result.memory_config()) == (ttnn.bfloat8_b, ttnn.L1_MEMORY_CONFIG)
    assert type(ttnn.from_device(result)) is ttnn.Tensor
    return check_with_pcc(2 * X, ttnn.to_torch(ttnn.from_device(result)), 0.999)


def pass_in_place_and_output_tensor():
    a, out = put(X), put(torch.zeros_like(X))
    ttnn.add_(a, a)
    ttnn.neg(a, output_tensor=out)
    assert out.to_list()[0][0] == 6
    return same(-2 * X.reshape(32, 64), out.reshape(32, 64))


def pass_where_keeps_the_dtype_of_its_values():
    return ttnn.where(put(X > 0, ttnn.bfloat8_b), put(X), put(-X)).dtype == ttnn.bfloat16, ""


def pass_operators_and_slices():
    return same((X * X + 1)[:32], (put(X) * put(X) + 1)[:32])


def pass_arguments_that_the_golden_function_names_otherwise():
    (gradient,) = ttnn.clamp_bw(put(X), put(X), max=1.01)
    return same(X * (X <= 1.01), gradient)


def pass_indices_and_integers():
    index = ttnn.argmax(put(X.sin(), layout=ttnn.ROW_MAJOR_LAYOUT)[:1], dim=-1)
    assert index.dtype == ttnn.uint32
    whole = torch.tensor([[2**30 + 1, -7]], dtype=torch.int32)
    return torch.equal(ttnn.to_torch(ttnn.bitwise_xor(put(whole, ttnn.int32), 2)), whole ^ 2), ""


def pass_complex():
    number = ttnn.complex_tensor(put(X), put(2 * X))
    (gradient,) = ttnn.conj_bw(number, number, memory_config=ttnn.L1_MEMORY_CONFIG)
    return same(-2 * X, gradient.imag)


def pass_convolution_and_pooling():
    image, weight = torch.rand(2, 4, 8, 6).bfloat16().float(), torch.rand(5, 4, 3, 3).bfloat16().float()
    output, (height, width) = ttnn.conv2d(
        input_tensor=ttnn.from_torch(image.permute(0, 2, 3, 1), ttnn.bfloat16),
        weight_tensor=ttnn.from_torch(weight, ttnn.bfloat16),
        device=DEVICE, in_channels=4, out_channels=5, batch_size=2, input_height=8, input_width=6,
        kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), return_output_dim=True,
    )
    pooled = ttnn.max_pool2d(output, 2, height, width, 5, [2, 2], [2, 2], [0, 0], [1, 1])
    expected = F.max_pool2d(F.conv2d(image, weight, padding=1), 2)
    return same(expected.permute(0, 2, 3, 1).reshape(1, 1, -1, 5), pooled)


def pass_a_mode_that_changes_the_result():
    image = X.reshape(1, 8, 8, 32).sin()
    expected = F.interpolate(image.float().permute(0, 3, 1, 2), scale_factor=2, mode="bilinear")
    actual = ttnn.upsample(put(image, layout=ttnn.ROW_MAJOR_LAYOUT), 2, mode="bilinear")
    return same(expected.permute(0, 2, 3, 1), actual)


def pass_creation():
    return same(torch.full((4, 4), 3.0), ttnn.full([4, 4], 3.0, device=DEVICE))


def fail_a_wrong_reference():
    return check_with_pcc(X.sin(), ttnn.to_torch(ttnn.cos(put(X))))


def fail_the_modules_own_assertion():
    assert_with_pcc(X, ttnn.to_torch(ttnn.abs(put(X))))


def fail_the_modules_own_bug():
    return 1 / 0


def gap_ignores_the_argument():
    return same(X > 0, ttnn.gt(put(X), 0.0, activations=[ttnn.UnaryOpType.NEG]))


def gap_input_grad():
    return same(X, ttnn.neg_bw(put(X), put(X), input_grad=put(X))[0])


def gap_are_not_on_the_device():
    return same(X, ttnn.exp(ttnn.from_torch(X)))


def gap_takes_no_argument():
    return same(X, ttnn.div(put(X), 1.0, round_mode=None))


def gap_has_no_golden_function():
    try:
        ttnn.test_hang_device_operation(put(X))
    except Exception:
        return True, "the module swallowed it"


def gap_no_verdict_without_a_card():
    return DEVICE.num_program_cache_entries() == 0, ""


def gap_must_not_exceed():
    cores = ttnn.CoreGrid(x=1, y=1)
    config = ttnn.create_sharded_memory_config([32, 32], cores, ttnn.ShardStrategy.HEIGHT)
    return same(X, put(X, memory_config=config))


parameters = {"nightly": {"case": [name for name in dir() if name.startswith(("pass_", "fail_", "gap_"))]}}


def mesh_device_fixture():
    device = ttnn.open_device(device_id=0)
    assert ttnn.device.is_wormhole_b0(device)
    yield device, "Wormhole_B0"
    ttnn.close_device(device)


def run(case, *, device):
    global DEVICE
    DEVICE = device
    return globals()[case]()
"""
NAMES = [line[4:-3] for line in CASES.splitlines() if line.startswith(("def pass_", "def fail_", "def gap_"))]

DECLARED = """
from opsweep.ops import CATALOG

def suite(takes, dtype):
    ops = [name for name, op in CATALOG.items() if op.takes in takes]
    return {"op": ops, "shape": [[2, 64, 64]], "dtype": [dtype]}

parameters = {"floats": suite(("float", "number", "any"), "bfloat16")}
parameters["integers"] = suite(("integer",), "int32")
"""

EFFECTS = """
import torch, ttnn
from opsweep.backends import get_backend

backend = get_backend("ttnn-cpu")
backend.prepare()
with backend.open() as device:
    for off in ("", "padding", "padding output_rounding", "padding output_rounding input_rounding"):
        backend.effects = backend.effects - set(off.split())
        tensor = ttnn.from_torch(torch.tensor([[3.01]]), ttnn.bfloat8_b, device=device)
        print("value", ttnn.to_torch(ttnn.reciprocal(tensor)).item())
try:
    get_backend("ttnn").prepare()
except Exception as error:
    print(error)
"""


@pytest.fixture(scope="module")
def rows(new_checkout):
    project = new_checkout()
    project.sweep("cases", CASES)
    project.sweep("declared", DECLARED)
    project.env["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = "/no/such/file"
    project("run", "--backend", "ttnn-cpu", "--workers", "1", status=1)
    return {row["params"].get("case") or row["params"]["op"]: row for row in project.details()}


@pytest.mark.parametrize("case", NAMES)
def test_verdict(rows, case):
    row, (expected, _, words) = rows[case], case.partition("_")
    status = {"pass": "PASS", "fail": "FAIL_ASSERT_EXCEPTION", "gap": "NOT_RUN"}[expected]
    assert row["status"] == status, row["message"]
    if expected == "gap":
        assert row["kind"] == "unsupported"
        assert words.replace("_", " ") in row["message"].replace("_", " ")


def test_each_mapped_call_computes_what_the_catalog_means(rows):
    """TT-NN's golden functions are a second reading of each op, so this checks the mapping's arguments."""
    statuses = {op: rows[op]["status"] for op in CATALOG}
    # ttnn.rpow_bw differentiates x ** exponent, though ttnn.rpow is exponent ** x.
    assert [op for op, status in statuses.items() if status.startswith("FAIL")] == ["rpow_bw"]
    assert list(statuses.values()).count("PASS") > 0.9 * len(CATALOG)


def test_each_effect_of_storage_can_be_switched_off(project):
    printed = project.finish(project.python("-c", EFFECTS)).stdout
    values = [float(line.split()[1]) for line in printed.splitlines() if line.startswith("value")]
    assert values == pytest.approx([0, 86 / 256, 1 / 3, 1 / 3.01], rel=1e-6)
    assert "ttnn-cpu has taken over ttnn in this process" in printed


def test_device_instruments_are_refused(new_checkout):
    project = new_checkout()
    project.sweep("empty", 'parameters = {"s": {"n": [0]}}\ndef run(n, *, device): return True, ""')
    assert "need a card" in project.error("run", "--backend", "ttnn-cpu", "--device-perf")
