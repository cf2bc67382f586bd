import subprocess
import sys

import numpy as np
import pytest
import torch

from opsweep.errors import InputError
from opsweep.formats import FORMATS, get_format


@pytest.mark.parametrize("form", [each for each in FORMATS.values() if each.kind == "float"], ids=str)
def test_float_limits_are_torchs(form):
    info = torch.finfo(form.torch_dtype)
    assert (form.max, form.min, form.tiny, form.bits) == (info.max, info.min, info.tiny, info.bits)
    steps = torch.tensor([1 + form.eps, 1 + form.eps / 2], dtype=torch.float64)
    assert steps.to(form.torch_dtype).tolist() == [1 + form.eps, 1]


@pytest.mark.parametrize("form", [each for each in FORMATS.values() if each.kind == "int"], ids=str)
def test_integer_limits_are_torchs(form):
    info = torch.iinfo(form.torch_dtype)
    assert (form.min, form.max) == (info.min, info.max)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (" BFloat8_B ", "bfloat8_b"),
        ("DataType.BFLOAT4_B", "bfloat4_b"),
        (torch.bfloat16, "bfloat16"),
        (np.float32, "float32"),
        (np.dtype("int16"), "int16"),
        (np.bool_, "bool"),
        (FORMATS["uint8"], "uint8"),
    ],
)
def test_lookup(given, name):
    assert get_format(given) is FORMATS[name]


def test_unknown_name_suggests_the_nearest():
    with pytest.raises(InputError, match="unknown dtype 'bfloat8'; did you mean 'bfloat8_b'"):
        get_format("bfloat8")


def test_records_load_without_torch_or_numba():
    code = (
        "import sys, opsweep.formats, opsweep.comparison, opsweep.tenstorrent.tensix;"
        "import opsweep.analysis.explain;"
        "opsweep.formats.get_format('bfloat8_b').max; opsweep.comparison.Budget();"
        "assert not {'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
