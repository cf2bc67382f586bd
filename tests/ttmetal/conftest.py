import json

import pytest

DRAM = {"buffer_type": "DRAM", "created_with_nd_shard_spec": False, "memory_layout": "INTERLEAVED"}


@pytest.fixture
def exported():
    """Makes one vector as tt-metal's generator serializes and hashes it."""
    from hashlib import sha224

    def make(suite="nightly", reason="", **changes):
        fields = {
            "shape": "[1, 32]",
            "keepdim": "True",
            "alpha": "2.0",
            "dtype": "DataType.BFLOAT8_B",
            "memory": {"type": "ttnn._ttnn.tensor.MemoryConfig", "data": DRAM},
            **changes,
            "suite_name": suite,
            "validity": "VectorValidity.INVALID" if reason else "VectorValidity.VALID",
            "invalid_reason": reason,
            "status": "VectorStatus.CURRENT",
            "sweep_name": "eltwise.elu",
        }
        key = sha224(str(fields).encode()).hexdigest()
        return fields | {"timestamp": "2025-09-22_01-02-03", "input_hash": key, "tag": "ci-main"}

    return make


@pytest.fixture
def write_json(tmp_path):
    def write(name, data):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(data, indent=2))
        return tmp_path / name

    return write
