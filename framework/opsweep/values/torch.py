"""The codec for torch's dtypes, layouts, devices, sizes and small tensors."""

from typing import Any

import torch

from opsweep.errors import InputError
from opsweep.values.source import literal

_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)
# A larger tensor would swell every vector that holds it, so it is looked up in its module.
_INLINE_ELEMENTS = 256


def _name(constant: object) -> str:
    return str(constant).removeprefix("torch.")


def encode(value: Any) -> tuple[str, Any] | None:
    if isinstance(value, _CONSTANTS):
        return str(value), _name(value)
    if isinstance(value, torch.Size):
        return repr(value), {"size": list(value)}
    if isinstance(value, torch.device):
        return str(value), {"device": str(value)}
    if type(value) is torch.Tensor and _is_plain(value):
        payload = {"data": value.flatten().tolist(), "shape": list(value.shape), "dtype": _name(value.dtype)}
        return f"tensor({value.tolist() if value.numel() <= 16 else '...'}, {payload['dtype']})", payload
    return None


def _is_plain(tensor: torch.Tensor) -> bool:
    dense = tensor.layout == torch.strided and tensor.is_contiguous()
    return dense and tensor.is_cpu and not tensor.requires_grad and tensor.numel() <= _INLINE_ELEMENTS


def decode(payload: Any) -> Any:
    if isinstance(payload, str):
        if not isinstance(constant := vars(torch).get(payload), _CONSTANTS):
            raise InputError(f"torch has no dtype, layout or memory format named {payload!r}")
        return constant
    if "size" in payload:
        return torch.Size(payload["size"])
    if "device" in payload:
        return torch.device(payload["device"])
    return torch.tensor(payload["data"], dtype=decode(payload["dtype"])).reshape(payload["shape"])


def source(payload: Any) -> str:
    value = decode(payload)
    if isinstance(value, torch.Tensor):
        data = literal(value.flatten().tolist())
        return f"torch.tensor({data}, dtype={value.dtype}).reshape({[*value.shape]})"
    return f"torch.device({str(value)!r})" if isinstance(value, torch.device) else repr(value)
