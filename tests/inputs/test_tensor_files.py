import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from opsweep import load_tensors
from opsweep.errors import InputError

SUFFIXES = [".safetensors", ".npz", ".npy"]


def save(path, array):
    """One array, named for the file."""
    if path.suffix.lower() == ".safetensors":
        save_file({path.stem: torch.from_numpy(array)}, path)
        return path
    with path.open("wb") as stream:
        if path.suffix.lower() == ".npz":
            np.savez_compressed(stream, **{path.stem: array})
        else:
            np.save(stream, array)
    return path


def refusal(path):
    with pytest.raises(InputError) as caught:
        load_tensors(path)
    assert str(path) in str(caught.value)
    return str(caught.value).replace(str(path), "")


@pytest.mark.parametrize("suffix", [*SUFFIXES, *map(str.upper, SUFFIXES)])
@pytest.mark.parametrize("dtype", ["float16", "float64", "int64", "bool"])
def test_values_names_and_dtypes_are_kept(tmp_path, suffix, dtype):
    for array in (np.arange(6).reshape(2, 3), np.array(3), np.empty((0, 2))):
        array = array.astype(dtype)
        ((name, tensor),) = load_tensors(str(save(tmp_path / f"Layer.0{suffix}", array))).items()
        assert name == "Layer.0"
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def test_several_tensors_and_dtypes_that_numpy_lacks(tmp_path):
    tensors = {"q": torch.arange(4.0).bfloat16(), "k": torch.arange(3.0).to(torch.float8_e4m3fn)}
    save_file(tensors, tmp_path / "a.safetensors")
    torch.testing.assert_close(load_tensors(tmp_path / "a.safetensors"), tensors, rtol=0, atol=0)
    np.savez(tmp_path / "a.npz", swapped=np.arange(3, dtype=">f4"), columns=np.arange(4).reshape(2, 2).T)
    loaded = {name: each.tolist() for name, each in load_tensors(tmp_path / "a.npz").items()}
    assert loaded == {"swapped": [0, 1, 2], "columns": [[0, 2], [1, 3]]}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_writing_to_a_tensor_leaves_the_file_alone(tmp_path, suffix):
    path = save(tmp_path / f"x{suffix}", np.ones(3))
    load_tensors(path)["x"].zero_()
    assert load_tensors(path)["x"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_missing_empty_and_truncated_files(tmp_path, suffix):
    path = tmp_path / f"x{suffix}"
    assert "no such file" in refusal(path)
    path.mkdir()
    assert "not a file" in refusal(path)
    path.rmdir()
    path.touch()
    assert "empty" in refusal(path)
    whole = save(path, np.arange(4.0)).read_bytes()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        assert "can't load" in refusal(path)


@pytest.mark.parametrize("count", [10**12, 10**30, -1])
def test_a_header_that_claims_an_absurd_size(tmp_path, count):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (count,)})
    data = stream.getvalue() + bytes(8)
    (tmp_path / "x.npy").write_bytes(data)
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("x.npy", data)
    for name in ("x.npy", "x.npz"):
        assert f"'x' claims float32 of shape [{count}], but has 8 bytes" in refusal(tmp_path / name)
    header = json.dumps({"x": {"dtype": "F32", "shape": [count], "data_offsets": [0, 4 * count]}}).encode()
    (tmp_path / "x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))
    assert "header" in refusal(tmp_path / "x.safetensors")


class Tripwire:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    wire = Tripwire(tmp_path / "unpickled")
    for name in ("x.pt", "x.PTH"):
        torch.save(wire, tmp_path / name)
        assert "safetensors.torch.save_file" in refusal(tmp_path / name)
    for name in ("x.npy", "x.npz"):
        assert "astype" in refusal(save(tmp_path / name, np.array([wire])))
    for suffix in SUFFIXES:
        (tmp_path / f"renamed{suffix}").write_bytes(pickle.dumps(wire))
        assert "can't load" in refusal(tmp_path / f"renamed{suffix}")
    assert not wire.path.exists()


def test_files_that_hold_no_numbers(tmp_path):
    assert "not numbers" in refusal(save(tmp_path / "x.npz", np.array(["text"])))
    assert "use .safetensors" in refusal(save(tmp_path / "x.npy", np.zeros(2, "V2")))
    assert ".safetensors, .npz, .npy" in refusal(save(tmp_path / "x.csv", np.ones(2)))
    np.savez(tmp_path / "none.npz")
    assert "holds no tensors" in refusal(tmp_path / "none.npz")


def test_the_name_loads_without_torch():
    code = "import sys; from opsweep import load_tensors; assert not {'torch', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
