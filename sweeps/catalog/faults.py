"""Faults in PyTorch's CPU kernels that no catalog op reaches. Each op's float64 form is its reference.

vectors/torch_faults.jsonl pins the `xfail` suite, with a note on each. `sound` has the same calls in a dtype
that PyTorch gets right.
"""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, rand, randint, randn

# With this output_padding, PyTorch runs its own kernel and not oneDNN's.
TRANSPOSED = {"dilation": 2, "output_padding": 1}


def masked_accumulate(x: Tensor, mask: Tensor, index: Tensor, values: Tensor) -> Tensor:
    return torch.ops.aten._unsafe_masked_index_put_accumulate(x, mask, [index], values)


def layer_norm_gradients(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
    learned = [each.detach().requires_grad_() for each in (weight, bias)]
    return torch.autograd.grad(F.layer_norm(x, weight.shape, *learned), learned, grad)


# Each call, and what makes its operands.
CALLS: dict[str, tuple[Callable, Callable[[], list[Tensor]]]] = {
    "matrix_exp": (torch.matrix_exp, lambda: [randn(5, 5)]),
    "conv_transpose2d": (
        partial(F.conv_transpose2d, **TRANSPOSED),
        lambda: [randn(1, 1, 16, 16), randn(1, 1, 7, 7)],
    ),
    "conv_transpose3d": (
        partial(F.conv_transpose3d, **TRANSPOSED),
        lambda: [randn(1, 1, 7, 7, 7), randn(1, 1, 3, 3, 3)],
    ),
    "trigamma": (partial(torch.polygamma, 1), lambda: [-9 * rand(25)]),
    "polygamma_4": (partial(torch.polygamma, 4), lambda: [-0.5 - torch.arange(5.0, 20)]),
    "masked_accumulate": (
        masked_accumulate,
        lambda: [randn(4), rand(4000) < 0.9, randint(4, [4000]), rand(4000)],
    ),
    "nll_loss": (partial(F.nll_loss, reduction="sum"), lambda: [randn(4096, 5), randint(5, [4096])]),
    "grid_sample_3d": (
        partial(F.grid_sample, align_corners=False),
        lambda: [randn(1, 1, 4, 4, 300), 2 * rand(1, 4, 4, 16, 3) - 1],
    ),
    "log_softmax": (partial(torch.log_softmax, dim=-1), lambda: [rand(1, 128_000)]),
    "layer_norm_backward": (
        layer_norm_gradients,
        lambda: [randn(4096, 16), randn(4096, 16), randn(16), randn(16)],
    ),
}
FAULTY = dict.fromkeys(CALLS, "bfloat16") | {"trigamma": "float32", "log_softmax": "float16"}
SOUND = dict.fromkeys(CALLS, "float32") | {"trigamma": "float16"}

parameters = {"xfail": {"call,dtype": list(FAULTY.items())}, "sound": {"call,dtype": list(SOUND.items())}}


def inputs(call: str) -> dict[str, Tensor]:
    return {f"x{at}": each for at, each in enumerate(CALLS[call][1]())}


def kernel(*tensors: Tensor, call: str) -> Tensor:
    return CALLS[call][0](*tensors)


reference = kernel
