"""The matrix unit's specification and its accelerator, against each other and against outside figures."""

import json
import random

import numpy as np
import pytest
import torch

import opsweep
from opsweep.errors import InputError
from opsweep.tenstorrent import matrix_unit
from opsweep.tenstorrent.matrix_unit import specification
from opsweep.tenstorrent.matrix_unit.specification import Unit
from support import SHARED

RECORDED = SHARED / "data/blackhole_matmul.npz"


def same_bits(one, other):
    return torch.equal(one.view(torch.int32), other.view(torch.int32))


def awkward(shape, choose):
    """Ordinary values, few distinct ones that cancel, any bits at all, or those that under- or overflow."""
    kind = choose.randrange(5)
    if kind == 0:
        return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32).view(torch.float32)
    if kind == 1:
        return torch.randint(-2, 3, shape) * 2.0 ** torch.randint(-12, 12, shape)
    return torch.randn(shape) * (1, 2.0**-62, 2.0**63)[kind - 2] * (torch.rand(shape) > 0.2)


@pytest.mark.parametrize("seed", range(40))
def test_the_accelerator_gives_the_specifications_bits(seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)
    unit = Unit(choose.randint(1, 4), choose.random() < 0.5, choose.random() < 0.5)
    rows, depth, columns = choose.choice([1, 5]), choose.choice([0, 7, 64, 100]), choose.choice([1, 19, 70])
    batches = choose.choice([((), ()), ((2,), ()), ((), (2,)), ((2, 1), (3,))])
    a, b = awkward((*batches[0], rows, depth), choose), awkward((*batches[1], depth, columns), choose)
    bias = choose.choice([None, awkward((columns,), choose)])
    how = (unit, choose.randrange(3), choose.random() < 0.5, bias, choose.choice([0, 0, 7]))
    assert same_bits(matrix_unit.matmul(a, b, *how), specification.unit_matmul(a, b, *how))
    a, b = awkward((5, 100), choose), awkward((100,), choose)
    assert same_bits(matrix_unit.add(a, b, unit), specification.unit_add(a, b, unit))
    assert same_bits(matrix_unit.mul(a, b, unit), specification.unit_mul(a, b, unit))


@pytest.mark.skipif(not RECORDED.exists(), reason="the full recordings are kept outside the project")
def test_every_value_of_the_full_recordings():
    with np.load(RECORDED) as data:
        for at, case in enumerate(json.loads(str(data["cases"]))):
            settings = {name: value for name, value in case.items() if not name.endswith("dtype")}
            found = opsweep.tensix_matmul(data[f"a{at}"], data[f"b{at}"], **settings)
            assert same_bits(found, torch.tensor(data[f"out{at}"])), case


def test_threads_change_no_bit(monkeypatch):
    torch.manual_seed(0)
    a, b = torch.randn(2, 101, 512), torch.randn(512, 130)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(opsweep.tensix_matmul(a, b, packer_l1_acc=True, in0_block_w=2))
    assert same_bits(*results)


@pytest.mark.parametrize(("fidelity", "product"), [("HiFi2", 10.4375), ("hifi4", 10.5)])
def test_a_cards_single_product(fidelity, product):
    """tt-metal 12923. The exact product is 10.459."""
    assert opsweep.tensix_matmul([[7.96875]], [[1.3125]], fidelity).item() == product
    unit = Unit(int(fidelity[-1]), False)
    assert matrix_unit.mul(torch.tensor(1.3125), torch.tensor(7.96875), unit).item() == product


def test_wormhole_miscounts_a_sum_of_minus_one():
    """tt-metal 38306. The first tile leaves 1 + 2^-23 in the accumulator, and the second takes 1 from it."""
    a, b = torch.zeros(1, 64), torch.ones(64, 1)
    a[0, [0, 16, 32]] = torch.tensor([-1, -(2**-23), 1])
    found = {arch: opsweep.tensix_matmul(a, b, "LoFi", True, arch=arch) for arch in ("blackhole", "wormhole")}
    assert (found["blackhole"].item(), found["wormhole"].item()) == (-(2**-23), -16)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"b": torch.ones(4, 2)}, r"shapes \[2, 3\] and \[4, 2\]"),
        ({"b": torch.ones(3)}, "can't multiply"),
        ({"a": torch.ones(2, 2, 3), "b": torch.ones(3, 3, 2)}, "can't multiply"),
        ({"b": torch.ones(3, 2).int()}, "multiplies floats"),
        ({"math_fidelity": "HiFi"}, "did you mean"),
        ({"in0_block_w": 0}, "positive number of tiles"),
        ({"packer_l1_acc": "no"}, "True or False"),
        ({"arch": "grayskull"}, "unknown device"),
    ],
)
def test_wrong_arguments_are_refused(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        opsweep.tensix_matmul(**{"a": torch.ones(2, 3), "b": torch.ones(3, 2)} | arguments)
