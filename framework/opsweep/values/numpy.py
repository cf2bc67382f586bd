"""The codec for NumPy's scalars and small arrays."""

from typing import Any

import numpy as np

from opsweep.values.source import literal


def encode(value: Any) -> tuple[str, Any] | None:
    if (isinstance(value, np.generic) or type(value) is np.ndarray) and value.dtype.kind in "biufU":
        data = value.tolist()
        if 0 < value.size <= 256 and not isinstance(data, np.generic):
            return str(data)[:120], [value.dtype.str, data, isinstance(value, np.generic)]
    return None


def decode(payload: Any) -> Any:
    dtype, data, scalar = payload
    array = np.array(data, dtype=dtype)
    return array[()] if scalar else array


def source(payload: Any) -> str:
    value = decode(payload)
    array = f"numpy.array({literal(value.tolist())}, dtype={value.dtype.str!r})"
    return f"{array}[()]" if payload[2] else array
