"""Modules in tt-metal's style and folder layout, generated and run unchanged on ttnn-cpu."""

import pytest
import torch

from opsweep.tenstorrent.ttmetal.checkout import recognise

pytestmark = pytest.mark.xdist_group("checkout")

EVERYTHING = """
import enum, functools, random
import torch
import ttnn
from framework.sizes import WIDTH
from tests.ttnn.utils_for_testing import check_with_pcc

random.seed(0)


class Side(enum.Enum):
    LEFT = enum.auto()


def shapes(count):
    for _ in range(count):
        yield [random.randint(1, 64), WIDTH]


def grid(x):
    return ttnn.CoreRangeSet({ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x, 0))})


def sharded(x):
    spec = ttnn.ShardSpec(grid(x), (32, WIDTH), ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, spec)


parameters = {
    "nightly": {
        "shape": shapes(2),
        "op,reference": [(ttnn.abs, torch.abs), (ttnn.neg, torch.neg)],
        "spec": [{"side": Side.LEFT, "configs": (sharded(x), [ttnn.bfloat16])} for x in (0, 1)],
        "offset": [torch.rand(300)],
        "label": open("tests/labels.txt").read().split(),
    },
}


def invalidate_vector(test_vector):
    if test_vector["spec"]["configs"][0].shard_spec.num_cores() == 1:
        return True, "one core"
    return False, None


def run(shape, op, reference, spec, offset, label, *, device):
    data_seed = random.randint(0, 20000000)
    torch.manual_seed(data_seed)
    data = torch.rand(shape, dtype=torch.bfloat16)
    config, (dtype,) = spec["configs"]
    assert spec["side"] is Side.LEFT and config == sharded(1) and offset.shape == (300,)
    tensor = ttnn.from_torch(data, dtype, layout=ttnn.TILE_LAYOUT, device=device, memory_config=config)
    passed, _ = check_with_pcc(reference(data), ttnn.to_torch(op(tensor)))
    return [(passed, f"first {data[0, 0].item()}, later draw {random.randint(0, 20000000)}"), 1000]
"""


@pytest.fixture(scope="module")
def ran(new_checkout):
    project = new_checkout()
    project.write("tt-metal/tests/sweep_framework/framework/sizes.py", "WIDTH = 32")
    project.write("tt-metal/tests/labels.txt", "traced")
    project.sweep("eltwise.unary.everything", EVERYTHING)
    project("run", "--backend", "ttnn-cpu")
    rows = project.details()
    return project, [row for row in rows if row["status"] == "PASS"], rows


def test_every_kind_of_value_reaches_run(ran):
    _, passed, rows = ran
    assert len(passed) == 4
    assert [row["message"] for row in rows if row not in passed] == ["one core"] * 4
    assert {row["module"] for row in rows} == {"eltwise.unary.everything"}
    assert {row["params"]["op"] for row in rows} == {"ttnn.abs", "ttnn.neg"}


def test_the_stored_seed_is_the_one_that_a_unit_test_gives_torch(ran):
    for row in ran[1]:
        torch.manual_seed(row["data_seed"])
        first = torch.rand(row["params"]["shape"], dtype=torch.bfloat16)[0, 0].item()
        assert row["message"].startswith(f"first {first}, ")
        assert not row["message"].endswith(str(row["data_seed"]))


def test_one_vector_alone_gets_the_data_that_it_had_in_the_full_run(ran):
    project, passed, _ = ran
    sweeps = project.root / "tt-metal/tests/sweep_framework/sweeps"
    last = passed[-1]
    project("run", "--backend", "ttnn-cpu", "--sweeps", sweeps, "--vector-id", last["vector_id"])
    (again,) = project.details("--vector-id", last["vector_id"])
    assert again["run_id"] != last["run_id"]
    assert again["message"] == last["message"]


def test_a_second_process_makes_the_same_ids(ran):
    assert [row["change"] for row in ran[0].json("generate")] == ["unchanged"]


def test_a_checkout_is_known_by_any_of_its_folders(tmp_path):
    sweeps = tmp_path / "tests/sweep_framework/sweeps"
    (sweeps / "eltwise").mkdir(parents=True)
    for folder in (tmp_path, sweeps.parent, sweeps):
        assert (recognise(folder).sweeps, recognise(folder).root) == (str(sweeps), str(tmp_path))
    assert recognise(sweeps / "eltwise").sweeps == str(sweeps / "eltwise")
    assert recognise(tmp_path / "my_sweeps") is None
