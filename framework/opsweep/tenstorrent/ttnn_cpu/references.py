"""Torch functions for the ops whose golden function is missing, or returns something else than the op."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import ttnn

from opsweep.errors import Unsupported
from opsweep.formats import quantize

OUTPUT_LAYOUTS = dict.fromkeys(("tilize", "tilize_with_val_padding"), ttnn.TILE_LAYOUT) | dict.fromkeys(
    ("untilize", "untilize_with_unpadding"), ttnn.ROW_MAJOR_LAYOUT
)


def _image(tensor: torch.Tensor, batch: int, sizes: list[int], channels: int) -> torch.Tensor:
    """TT-NN keeps the channels last, perhaps padded, and the other dimensions perhaps flattened."""
    return tensor.reshape(batch, *sizes, -1)[..., :channels].movedim(-1, 1)


def _flattened(image: torch.Tensor, channels: int) -> torch.Tensor:
    return image.movedim(1, -1).reshape(1, 1, -1, channels)


def _pooling(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """The wheel's own golden functions for pooling import a file that only some checkouts have."""

    def pool(
        input_tensor: torch.Tensor,
        batch_size: int,
        input_h: int,
        input_w: int,
        channels: int,
        *window: Any,
        **options: Any,
    ) -> torch.Tensor:
        image = _image(input_tensor, batch_size, [input_h, input_w], channels)
        return _flattened(function(image, *window, **options), channels)

    return pool


def _convolution(function: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    def convolve(
        input_tensor: torch.Tensor,
        weight_tensor: torch.Tensor,
        *,
        batch_size: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        bias_tensor: torch.Tensor | None = None,
        conv_config: Any = None,
        return_output_dim: bool = False,
        return_weights_and_bias: bool = False,
        **window: Any,
    ) -> Any:
        if conv_config and (conv_config.activation or conv_config.padding_mode.name != "Zeros"):
            raise Unsupported("ttnn-cpu has no fused activation or padding mode for this convolution")
        sizes = [
            window.pop(name) for name in ("input_length", "input_height", "input_width") if name in window
        ]
        image = _image(input_tensor, batch_size, sizes, in_channels)
        kernel = [kernel_size] if len(sizes) == 1 else kernel_size
        weight = weight_tensor.reshape(*weight_tensor.shape[:2], *kernel)
        bias = None if bias_tensor is None else bias_tensor.flatten()
        if conv_config and conv_config.weights_dtype:
            # The device keeps weights as a matrix with a column for each output channel.
            channels = int(function is F.conv_transpose2d)
            weight = quantize(weight.movedim(channels, -1), conv_config.weights_dtype).movedim(-1, channels)
            bias = None if bias is None else quantize(bias, conv_config.weights_dtype)
        if function is F.conv2d and len(window.get("padding", ())) == 4:
            top, bottom, left, right = window.pop("padding")
            image = F.pad(image, (left, right, top, bottom))
        output = function(image, weight, bias, **window)
        results: list[Any] = [_flattened(output, out_channels)]
        results += [output.shape[2] if len(sizes) == 1 else tuple(output.shape[2:])] * return_output_dim
        results += [(weight_tensor, bias_tensor)] * return_weights_and_bias
        return tuple(results) if len(results) > 1 else results[0]

    return convolve


def _typecast(
    input_tensor: torch.Tensor, dtype: Any = None, output_dtype: Any = None, **_: Any
) -> torch.Tensor:
    """It is only told of an integer dtype. Storing the result does the cast to a float."""
    if target := dtype or output_dtype:
        return ttnn.typecast.golden_function(input_tensor, dtype=target)
    return input_tensor


REFERENCES: dict[str, Callable[..., Any]] = {
    "adaptive_avg_pool2d": _pooling(F.adaptive_avg_pool2d),
    "adaptive_max_pool2d": _pooling(F.adaptive_max_pool2d),
    "avg_pool2d": _pooling(F.avg_pool2d),
    "conv1d": _convolution(F.conv1d),
    "conv2d": _convolution(F.conv2d),
    "conv_transpose2d": _convolution(F.conv_transpose2d),
    "empty": lambda shape, dtype=None: torch.zeros(tuple(shape)),
    "empty_like": lambda tensor, dtype=None: torch.zeros_like(tensor),
    "max_pool2d": _pooling(F.max_pool2d),
    "tilize_with_val_padding": lambda input_tensor: input_tensor,
    "typecast": _typecast,
}
