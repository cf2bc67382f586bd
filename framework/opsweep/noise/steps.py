"""A reference as plain steps, each of which rounds once: composite ops are taken apart as they run."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

KINDS = {
    # These take nothing but a shape from their operand.
    "new": "empty_like fill full_like new_empty new_full new_ones new_zeros ones_like zero zeros_like",
    # These round nothing, and give the same whether their operand is rounded before or after.
    "move": """_to_copy _unsafe_index _unsafe_view abs amax amin as_strided_scatter cat clamp clamp_max
        clamp_min clone constant_pad_nd convert_element_type copy copy_to diag_embed diagonal_scatter
        embedding flip gather hardtanh index index_copy index_fill index_put index_select masked_fill
        masked_scatter masked_select maximum minimum nan_to_num neg relu repeat resize resize_as roll scatter
        select_backward select_scatter slice_backward slice_scatter stack threshold_backward tril triu
        where""",
    # These round nothing, but which element they pick depends on how their operand was rounded.
    "pick": """adaptive_max_pool2d adaptive_max_pool3d argmax argmin cummax cummin kthvalue max
        max_pool2d_with_indices max_pool3d_with_indices median min mode nanmedian sort topk""",
    "sum": """_index_put_impl cumsum dot embedding_dense_backward index_add nansum scatter_add sum trace
        vdot""",
    "matrix": "bmm convolution convolution_backward mm mv",
    "product": "cumprod prod",
}
# Libraries run these in one kernel, in float32, as they do most elementwise functions of one tensor.
FUSED = """_euclidean_dist _fused_rms_norm _safe_softmax _softmax linalg_vector_norm mean native_group_norm
    native_layer_norm norm std std_mean var var_mean"""
UNFUSED = ("logit", "mvlgamma")


def tensors_in(*values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(*value)
    return found


def floats_in(*values: Any) -> list[Tensor]:
    return [each for each in tensors_in(*values) if each.dtype.is_floating_point or each.dtype.is_complex]


@cache
def name_of(op: Any) -> str:
    return str(op.overloadpacket.__name__).removesuffix("_")


@cache
def kind_of(op: Any) -> str:
    name = name_of(op)
    if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"):
        return "implicit"
    listed = next((kind for kind, names in KINDS.items() if name in names.split()), None)
    if name == "fill" and op._overloadname == "Tensor":
        return "move"
    if listed or op.is_view or {torch.Tag.inplace_view, torch.Tag.nondeterministic_seeded} & set(op.tags):
        return listed or "move"
    if op in decomposition_table and not hasattr(torch.ops.prims, name):
        return "composite"
    return "pointwise" if torch.Tag.pointwise in op.tags or op.namespace == "prims" else "opaque"


def variance(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, True)).square().sum(dim, keepdim)
    return squares / max(x.numel() // max(squares.numel(), 1) - (1 if correction is None else correction), 0)


def rounding_of(x: Tensor, times: float) -> Tensor:
    """Zero, but for the error of rounding a value that is so many times as large as `x`."""
    return (x * (times * 1.001) - x * (times * 1.001)).nan_to_num(0)


def softmax_from_logsumexp(x: Tensor, dim: int, empty_rows: float) -> Tensor:
    """As FlashAttention's backward pass has it. Unlike a quotient, this rounds even a weight near 1."""
    top = x.amax(dim, True)
    total = top + (x - top).exp().sum(dim, True).log()
    if x.requires_grad:  # The scores are then worked out twice, and their errors no longer cancel.
        total = total + rounding_of(top, 3)
    return (x - total).exp().masked_fill(top == -math.inf, empty_rows)


def log_softmax_from_logsumexp(x: Tensor, dim: int) -> Tensor:
    """A kernel may add the maximum to the logarithm first, in float32."""
    top = x.amax(dim, True)
    shifted = x - top
    return shifted - (shifted.exp().sum(dim, True).log() + rounding_of(top.float(), 1).to(x.dtype))


def softmax_gradient(grad: Tensor, y: Tensor, dim: int, *_: Any) -> Tensor:
    """FlashAttention gets each row's sum from other terms, so its rounding doesn't cancel against `grad`."""
    terms = grad * y
    stored = rounding_of(grad.abs().amax(dim, True), 0.3)
    # Those terms have the errors of the first pass over the scores, which are several of float32's ULP.
    recomputed = rounding_of(terms.float().norm(dim=dim, keepdim=True), 16)
    return y * (grad - (terms.sum(dim, True) + (stored + recomputed)))


def recipe(op: Any, args: Any, kwargs: Any) -> Callable[[], Any] | None:
    """How kernels take an op apart, where torch has no such recipe or one that rounds less than they do."""
    name = name_of(op)
    if name in ("add", "sub") and kwargs.get("alpha", 1) != 1:
        return lambda: getattr(torch, name)(args[0], args[1] * kwargs["alpha"])
    if name == "floor_divide" or (name == "div" and kwargs.get("rounding_mode")):
        return lambda: getattr(torch, kwargs.get("rounding_mode", "floor"))(args[0] / args[1])
    if name == "lerp":
        return lambda: args[0] + (args[1] - args[0]) * args[2]
    if name == "convolution" and args[2] is not None:
        return lambda: op(*args[:2], None, *args[3:]) + args[2].view(-1, *[1] * (args[1].ndim - 2))
    if name in ("_softmax", "_safe_softmax") and args[0].numel():
        return lambda: softmax_from_logsumexp(args[0], args[1], math.nan if name == "_softmax" else 0.0)
    if name == "_log_softmax" and args[0].numel():
        return lambda: log_softmax_from_logsumexp(args[0], args[1])
    if name == "_softmax_backward_data" and args[0].numel():
        return lambda: softmax_gradient(*args)
    if name == "var" and op._overloadname == "correction":
        return lambda: variance(*args, **kwargs)
    if name == "var_mean" and op._overloadname == "correction":
        dim, keepdim = (*args, None)[1], kwargs.get("keepdim", False)
        return lambda: (variance(*args, **kwargs), args[0].mean(dim, keepdim))
    return None


class Steps(TorchDispatchMode):
    """While it is entered, each plain step goes through `step`, and each move through `move`."""

    def __init__(self) -> None:
        super().__init__()
        self.fused = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import torch's compiler, which takes seconds

    def move(self, op: Any, args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)

    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, kind, name = kwargs or {}, kind_of(op), name_of(op)
        if name == "index_put" and args[3:] == (True,):
            kind = "sum"
        elif name == "_to_copy" and kwargs.get("dtype") not in (None, args[0].dtype, torch.float32):
            kind = "pointwise"
        if kind == "new":
            return op(*args, **kwargs)
        if kind == "implicit":
            with self:
                return op.decompose(*args, **kwargs)
        if kind == "move" or not floats_in(*args):
            return self.move(op, args, kwargs)
        if "out" in kwargs or name != op.overloadpacket.__name__:
            return self.in_place(name, args, kwargs)
        parts = recipe(op, args, kwargs)
        if parts is None and kind != "composite":
            return self.step(kind, op, args, kwargs)
        unary = torch.Tag.pointwise in op.tags and len(tensors_in(*args)) == 1 and not parts
        outside, fused = self.fused, name in FUSED.split() or (unary and name not in UNFUSED)
        self.fused = outside or fused
        with self:
            result = parts() if parts else decomposition_table[op](*args, **kwargs)
        self.fused = outside
        if outside or not fused:
            return result
        # What a fused op stores is its results, but for a norm's statistics, which stay in float32.
        results = [result] if isinstance(result, Tensor) else list(result)
        for at in range(1 if name.endswith("norm") else len(results)):
            results[at] = self.step("fused", torch.ops.aten.clone.default, (results[at],), {})
        return results[0] if isinstance(result, Tensor) else tuple(results)

    def in_place(self, name: str, args: Any, kwargs: Any) -> Tensor:
        target = kwargs.pop("out", args[0])
        with self:
            result = getattr(torch.ops.aten, name.strip("_").removesuffix("_impl"))(*args, **kwargs)
            return (target if target is args[0] else target.resize_as_(result)).copy_(result)
