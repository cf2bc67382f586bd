from importlib.util import find_spec

import numpy as np
import pytest
import torch

from opsweep import compare
from opsweep.errors import InputError
from opsweep.formats import FORMATS, as_tensor, is_array
from support import Project, require

VALUES = [[0.5, -1.5, 3.0], [0.0, 12.0, -0.25]]
NARROW = ["bfloat16", *(name for name in FORMATS if name.startswith("float8"))]


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.fixture
def jnp():
    require(find_spec("jax"), "JAX")
    import jax.numpy

    return jax.numpy


@pytest.mark.parametrize("name", [*NARROW, "float16", "float32"])
def test_jax_and_ml_dtypes_arrays_keep_their_dtype(jnp, name):
    given = jnp.array(VALUES, getattr(jnp, name))
    array = np.asarray(given)
    for same in (given, Foreign(given), array, array[::-1].copy()[::-1], np.asfortranarray(array)):
        tensor = as_tensor(same)
        assert (tensor.dtype, tensor.tolist()) == (getattr(torch, name), VALUES)
    for one in (given[0, 1], array[0, 1]):
        assert (as_tensor(one).dtype, as_tensor(one).tolist()) == (getattr(torch, name), -1.5)
    assert as_tensor(given[:0]).shape == as_tensor(array[:0]).shape == (0, 3)
    assert compare(VALUES, given).passed
    assert not compare(VALUES, -array).passed


@pytest.mark.parametrize("name", ["float16", "float32", "int8", "uint64", "bool", "complex64"])
def test_a_numpy_scalar_keeps_its_dtype(name):
    tensor = as_tensor(np.dtype(name).type(1))
    assert (tensor.dtype, tensor.tolist()) == (getattr(torch, name), 1)


def test_a_dlpack_array_keeps_its_strides():
    array = np.arange(24).reshape(4, 6)
    for view in (array.T, array[1:, ::2], array[::-1]):
        assert as_tensor(Foreign(view)).tolist() == view.tolist()


def test_an_array_over_several_devices_is_gathered(jnp, tmp_path):
    code = """
import jax, torch
from opsweep.formats import as_tensor
spread = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu"), "x"), jax.sharding.PartitionSpec("x"))
array = jax.device_put(jax.numpy.arange(4, dtype="bfloat16"), spread)
print(len(array.devices()), as_tensor(array))
"""
    project = Project(tmp_path, {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"})
    shown = project.finish(project.python("-c", code)).stdout
    assert shown == "2 tensor([0., 1., 2., 3.], dtype=torch.bfloat16)\n"


def test_what_torch_cannot_hold_is_named(jnp):
    for array in (jnp.ones(2, jnp.int4), np.ones(2, jnp.int4)):
        with pytest.raises(InputError, match="an array of int4"):
            as_tensor(array)
    with pytest.raises(InputError, match="can't read this Foreign"):
        as_tensor(Foreign(np.array(["text"])))
    deleted = jnp.ones(2)
    deleted.delete()
    with pytest.raises(InputError, match="deleted"):
        as_tensor(deleted)


def test_is_array(jnp):
    assert all(map(is_array, [torch.ones(1), np.ones(1), np.float32(1), jnp.ones(1), Foreign(np.ones(1))]))
    assert not any(map(is_array, [1.0, True, [1.0], (np.ones(1),), "text", None, np.ndarray]))
