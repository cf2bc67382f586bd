"""The catalog's ops under TT-NN's names and arguments.

By default an op keeps its name, takes its tensors and then its `scalar` by position, and its keywords by
name. The tables hold the exceptions.
"""

from collections.abc import Callable
from typing import Any

from opsweep.errors import Unsupported
from opsweep.ops.call import Plan
from opsweep.tenstorrent.tensix.settings import FAST, TAKEN_BY
from opsweep.tenstorrent.ttnn.configs import configs
from opsweep.tenstorrent.ttnn.expressions import Invocation, Tensor, Value, invoke


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MISSING = _names(
    """argmin flip linear_bw log_softmax log_softmax_bw logsumexp matmul_bw mean_bw mish_bw softmax_bw
    sum_bw"""
)
_NO_SCALAR_FORM = ("rsub_bw", "squared_difference_bw")
_NAMES = {"pow_tensor": "pow", "layer_norm_plain": "layer_norm", "rms_norm_plain": "rms_norm"}
_KEYWORDS = {"round_mode": "rounding_mode", "rel_tol": "rtol", "abs_tol": "atol"}
_BY_POSITION = ("addcdiv_bw", "addcmul_bw", "reshape", "threshold_bw", "transpose")
_TAKE_DTYPE = _names(
    """add addmm bias_gelu clone cumprod cumsum div eq gcd ge gt lcm ldexp le linear logaddexp logaddexp2
    logical_and logical_or logical_xor lt matmul maximum minimum mul ne ones_like pow_tensor remainder
    rsub squared_difference sub typecast xlogy zeros_like"""
)
_TAKE_NO_MEMORY_CONFIG = ("chunk", "squeeze", "stack", "unsqueeze")
_SHAPE_RULES: dict[str, tuple[str, Callable[..., bool]]] = {
    "addmm": ("matrices only", lambda *shapes: all(len(shape) == 2 for shape in shapes)),
    "outer": ("vectors only", lambda *shapes: all(len(shape) == 1 for shape in shapes)),
    "prelu": (
        "a scalar, or a weight of shape [C, 1, ...] for C channels",
        lambda a, b=None: b is None or b == (*a[1:2], *[1] * (len(a) - 2)),
    ),
}
"""Where the catalog's op takes shapes that TT-NN's gives another meaning, or none."""


def _gelu(*tensors: Tensor, approximate: str) -> Invocation:
    return invoke(
        *tensors, variant=Value("GeluVariant.Tanh" if approximate == "tanh" else "GeluVariant.Accurate")
    )


def _logit(*tensors: Tensor, epsilon: float | None) -> Invocation:
    return invoke(*tensors) if epsilon is None else invoke(*tensors, eps=epsilon)


def _loss(a: Tensor, b: Tensor, reduction: str) -> Invocation:
    return invoke(a, b, reduction=Value(f"LossReductionMode.{reduction.upper()}"))


def _spread(a: Tensor, correction: int, **keywords: Any) -> Invocation:
    if correction not in (0, 1):
        raise Unsupported(f"TT-NN takes a correction of 0 or 1, not {correction}")
    return invoke(a, correction=bool(correction), **keywords)


def _slice(a: Tensor, dim: int, start: int, end: int, step: int) -> Invocation:
    starts, ends, steps = [0] * len(a.shape), list(a.shape), [1] * len(a.shape)
    starts[dim], ends[dim], steps[dim] = slice(start, end, step).indices(a.shape[dim])
    return invoke(a, starts, ends, steps)


def _pad(a: Tensor, padding: tuple[int, ...], value: float) -> Invocation:
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    return invoke(a, [(0, 0)] * (len(a.shape) - len(pairs)) + pairs[::-1], value)


_OWN_ARGUMENTS: dict[str, Callable[..., Invocation]] = {
    "concat": lambda a, b, dim: invoke([a, b], dim),
    "concat_bw": lambda grad, a, b, dim: invoke(grad, a, b, dim % len(a.shape)),
    "gelu": _gelu,
    "gelu_bw": _gelu,
    "hardtanh_bw": lambda grad, a, min_val, max_val: invoke(grad, a, min=min_val, max=max_val),
    "l1_loss": _loss,
    "layer_norm": lambda a, b, c, epsilon: invoke(a, weight=b, bias=c, epsilon=epsilon),
    "linear": lambda a, b, c: invoke(a, b, bias=c),
    "logit": _logit,
    "logit_bw": _logit,
    "mse_loss": _loss,
    "pad": _pad,
    "permute": lambda a, dims: invoke(a, dims or tuple(reversed(range(len(a.shape))))),
    "repeat": lambda a, repeats: invoke(a, [1] * (len(a.shape) - len(repeats)) + list(repeats)),
    "rms_norm": lambda a, b, epsilon: invoke(a, weight=b, epsilon=epsilon),
    "slice": _slice,
    "stack": lambda a, b, dim: invoke([a, b], dim),
    "std": _spread,
    "var": _spread,
}


def translate(plan: Plan, memory_config: Value | None) -> tuple[str, Invocation]:
    """The name and arguments of the TT-NN op for a plan. `memory_config` is the output's."""
    name, tensors = plan.op.name, [Tensor(slot.variable, slot.shape) for slot in plan.operands]
    keywords = {**plan.op.keywords, **plan.op_kwargs}
    if name in _MISSING or plan.op.expression is None:
        raise Unsupported(f"TT-NN has no op for {name}; a module can supply a `kernel`")
    if plan.sums_gradients:
        raise Unsupported("TT-NN's backward ops don't broadcast")
    if name in _NO_SCALAR_FORM and "scalar" in keywords:
        raise Unsupported(f"ttnn.{name} takes no scalar")
    if name in _SHAPE_RULES and not _SHAPE_RULES[name][1](*(tensor.shape for tensor in tensors)):
        raise Unsupported(f"ttnn.{name} takes {_SHAPE_RULES[name][0]}")
    if name in _OWN_ARGUMENTS:
        call = _OWN_ARGUMENTS[name](*tensors, **keywords)
    elif name in _BY_POSITION:
        call = invoke(*tensors, *keywords.values())
    else:
        scalar = [keywords.pop("scalar")] if "scalar" in keywords else []
        call = invoke(*tensors, *scalar, **{_KEYWORDS.get(key, key): it for key, it in keywords.items()})
    if plan.options.get(FAST):
        call.keywords.pop("variant", None)  # gelu takes one or the other
    if FAST in plan.options and name in TAKEN_BY[FAST] and "variant" not in call.keywords:
        call.keywords[FAST] = bool(plan.options[FAST])
    call.keywords.update(configs(plan))
    own_dtype = plan.inputs[0].dtype
    if name == "typecast" or (plan.output_dtype and name in _TAKE_DTYPE):
        call.keywords["dtype"] = Value(plan.output_dtype or own_dtype)
    elif plan.output_dtype not in (None, "uint32" if plan.op.gives == "index" else own_dtype):
        raise Unsupported(f"ttnn.{name} takes no output dtype")
    if memory_config and name in _TAKE_NO_MEMORY_CONFIG:
        raise Unsupported(f"ttnn.{name} takes no output memory config")
    if memory_config:
        call.keywords["memory_config"] = memory_config
    return "logiteps_bw" if name == "logit_bw" and "eps" in call.keywords else _NAMES.get(name, name), call
