"""The same values in another order in memory. Repros carry these functions as text."""

from torch import Tensor

from opsweep.memory.poison import GAP, NAN, poisoned

_ALIGNED = 64
"""An offset that keeps the alignment. A path for one layout often forgets that there can be any."""


def with_repeats(tensor: Tensor) -> Tensor:
    """Values that can be `expanded`: the first slice, repeated."""
    if tensor.ndim < 2 or not tensor.numel():
        return tensor
    return _first_slice(tensor).expand(tensor.shape).contiguous().requires_grad_(tensor.requires_grad)


def _first_slice(tensor: Tensor) -> Tensor:
    dim = next((dim for dim, size in enumerate(tensor.shape[:-1]) if size > 1), 0)
    return tensor.detach().narrow(dim, 0, 1)


def laid_out(tensor: Tensor, layout: str | None, poison: int = NAN) -> Tensor:
    """At a rank where the layout means nothing, the tensor is left as it is."""
    values, shape = tensor.detach(), tensor.shape

    def room(*sizes: int) -> Tensor:
        return poisoned(sizes, tensor.dtype, poison + GAP, tensor.device)

    if layout == "strided":
        view = room(*shape, 2)[..., 1].copy_(values)
    elif layout == "offset":
        view = room(1 + tensor.numel() + _ALIGNED)[1:-_ALIGNED].view(shape).copy_(values)
    elif layout == "row_padded" and tensor.ndim > 1:
        view = room(*shape[:-1], shape[-1] // 16 * 16 + 16)[..., : shape[-1]].copy_(values)
    elif layout == "transposed" and tensor.ndim > 1:
        view = room(*values.mT.shape).mT.copy_(values)
    elif layout == "channels_last" and tensor.ndim in (4, 5):
        moved = room(_ALIGNED + tensor.numel())[_ALIGNED:].view(values.movedim(1, -1).shape)
        view = moved.movedim(-1, 1).copy_(values)
    elif layout == "expanded" and tensor.ndim > 1 and tensor.numel():
        view = _first_slice(values).clone().expand(shape)
    else:
        return tensor
    return view.detach().requires_grad_(tensor.requires_grad)
