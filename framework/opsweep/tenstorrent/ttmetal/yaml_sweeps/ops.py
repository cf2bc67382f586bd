"""Which catalog op a test's name means, and how its arguments become that op's keywords.

A name is here only if the catalog has the very op. One that is merely alike (`ones` and `ones_like`,
`sigmoid_accurate` and `sigmoid`) would test another kernel under the file's name.
"""

from collections.abc import Callable
from typing import Any

from opsweep.errors import InputError
from opsweep.tenstorrent.ttmetal.yaml_sweeps.config import missing
from opsweep.tenstorrent.ttmetal.yaml_sweeps.shapes import Shape

_Keywords = Callable[[dict[str, Any], Shape], dict[str, Any]]
_Meaning = tuple[str, _Keywords]


def _op(name: str, fixed: dict[str, Any] | None = None, **renamed: str) -> _Meaning:
    """`renamed` maps the op's keywords to the names that args-gen gives them."""
    return name, lambda args, _shape: {key: args[old] for key, old in renamed.items()} | (fixed or {})


def _approximable(args: dict[str, Any], _shape: Shape) -> dict[str, Any]:
    return {"fast_and_approximate_mode": True} if args.get("fast_and_approx") else {}


def _gelu(args: dict[str, Any], _shape: Shape) -> dict[str, Any]:
    return {"approximate": "tanh" if args.get("fast_and_approx") else "none"}


def _limits(args: dict[str, Any], _shape: Shape) -> dict[str, Any]:
    return {"min_val": args["low"], "max_val": args["high"]} if "low" in args else {}


def _padding(args: dict[str, Any], shape: Shape) -> dict[str, Any]:
    added = [after - before for before, after in zip(shape, args["output_tensor_shape"], strict=True)]
    return {"padding": [each for size in reversed(added) for each in (0, size)], "value": args["pad_value"]}


def _along_first(args: dict[str, Any], _shape: Shape) -> dict[str, Any]:
    return {"dim": args["dim"][0], "keepdim": False}


_SAME = """
abs acos acosh asin asinh atan atan2 atanh cbrt ceil clone cos cosh deg2rad digamma erfinv exp2 expm1 floor
frac i0 identity lgamma log log10 log1p log2 log_sigmoid multigammaln neg rad2deg rsqrt sign signbit sin sinh
sqrt square tan tanh tanhshrink trunc hardsigmoid hardswish mish relu relu6 sigmoid silu softsign swish
eqz nez gez gtz lez ltz isfinite isinf isnan isneginf isposinf ones_like zeros_like tril triu
add sub mul bias_gelu div_no_nan hypot ldexp logaddexp logaddexp2 remainder squared_difference xlogy
eq ne gt lt logical_and logical_or logical_xor logical_not mac where matmul erf erfc exp
abs_bw add_bw ceil_bw cos_bw cosh_bw div_bw erf_bw erfc_bw erfinv_bw exp_bw expm1_bw floor_bw frac_bw hypot_bw
i0_bw log_bw log10_bw log1p_bw log2_bw log_sigmoid_bw logaddexp_bw logaddexp2_bw max_bw min_bw mul_bw neg_bw
relu_bw rsqrt_bw rsub_bw sqrt_bw sub_bw tan_bw tanh_bw
"""
_RENAMED = {
    "recip": "reciprocal",
    "gte": "ge",
    "lte": "le",
    "max": "maximum",
    "min": "minimum",
    "bmm": "matmul",
    "lerp_ternary": "lerp",
    "logical_not_unary": "logical_not",
    "softmax": "softmax",
    "softmax_in_place": "softmax",
    "layernorm": "layer_norm",
    "layernorm_noweights": "layer_norm_plain",
    "rmsnorm_noweights": "rms_norm_plain",
    "stats_normalize_hw": "normalize_hw",
    "stats_normalize_global": "normalize_global",
    **{f"activation_{name}": name for name in ("glu", "reglu", "geglu", "swiglu")},
    **{f"bcast_{name}_{way}": name for name in ("add", "sub", "mul") for way in ("h", "w", "hw")},
}
_WITH_SCALAR = {
    **{f"{name}_unary": (name, "scalar") for name in ("add", "sub", "mul", "div")},
    **{f"unary_{name}_bw": (f"{name}_bw", "scalar") for name in ("add", "mul", "div")},
    **{f"unary_{name}": (name, "value") for name in ("fmod", "floor_div", "div_no_nan")},
    **{f"logical_{name}i": (f"logical_{name}", "immediate") for name in ("and", "or", "xor")},
    **{f"bitwise_{name}": (f"bitwise_{name}", "value") for name in ("and", "or", "xor")},
    "sub_unary_bw": ("sub_bw", "scalar"),
    "unary_remainder": ("remainder", "scalar"),
    "backward_unary_remainder": ("remainder_bw", "scalar"),
    "fmod_bw": ("fmod_bw", "value"),
    "bias_gelu_unary": ("bias_gelu", "bias"),
    "prelu": ("prelu", "scalar"),
    "rdiv": ("rdiv", "factor"),
    "rsub": ("rsub", "factor"),
}
_DIMS = {"h": -2, "w": -1, "hw": (-2, -1)}
_SWAPS = {"wh": (-2, -1), "hc": (-3, -2), "cn": (0, 1), "nh": (0, 2), "nw": (0, 3), "cw": (1, 3)} | {
    f"{first}{second}": (first, second) for second in range(4) for first in range(second)
}
_STATISTICS = {"mean": {}, "std": {"correction": 1}, "var": {"correction": 1}}

# Under names without `ttnn-` and `eltwise-`, and with underscores.
_MEANINGS: dict[str, _Meaning] = {
    **{name: _op(name) for name in _SAME.split()},
    **{name: _op(op) for name, op in _RENAMED.items()},
    **{name: _op(op, scalar=old) for name, (op, old) in _WITH_SCALAR.items()},
    **{name: _op(name, alpha="alpha") for name in ("elu", "celu", "celu_bw")},
    **{name + bw: _op(name + bw, alpha="alpha") for name in ("addalpha", "subalpha") for bw in ("", "_bw")},
    **{name + bw: _op(name + bw, value="scalar") for name in ("addcmul", "addcdiv") for bw in ("", "_bw")},
    **{name: _op(name, lambd="_lambda") for name in ("hardshrink", "softshrink", "hardshrink_bw")},
    **{name: _op(name, dim="dim") for name in ("concat", "concat_bw")},
    **{name: (name, _gelu) for name in ("gelu", "gelu_bw")},
    **{name: (name, _limits) for name in ("hardtanh", "hardtanh_bw")},
    **{
        f"reduce_{name}_{way}": _op(name, {"dim": dim, "keepdim": False})
        for name in ("sum", "max", "min")
        for way, dim in _DIMS.items()
    },
    **{f"sum_{dim}": _op("sum", {"dim": dim, "keepdim": False}) for dim in range(4)},
    **{f"stats_{name}_hw": _op(name, {"dim": (2, 3), **fixed}) for name, fixed in _STATISTICS.items()},
    **{f"stats_{name}_global": _op(name, fixed, dim="dim") for name, fixed in _STATISTICS.items()},
    **{f"transpose_{way}": _op("transpose", {"dim0": a, "dim1": b}) for way, (a, b) in _SWAPS.items()},
    **{
        f"{name}_{way}".removesuffix("_none"): _op(name, {"reduction": way})
        for name in ("l1_loss", "mse_loss")
        for way in ("none", "mean", "sum")
    },
    "add1": _op("add", {"scalar": 1}),
    "argmax": _op("argmax", {"keepdim": False}, dim="dim"),
    "clamp_bw": ("clamp_bw", lambda args, _: {"min": -abs(args["scalar"]), "max": abs(args["scalar"])}),
    "clamp_max_bw": _op("clamp_bw", {"min": None}, max="scalar"),
    "clamp_min_bw": _op("clamp_bw", {"max": None}, min="scalar"),
    "clip": _op("clip", min="low", max="high"),
    "heaviside": _op("heaviside", value="scalar"),
    "isclose": _op("isclose", rel_tol="rtol", abs_tol="atol", equal_nan="equal_nan"),
    "leaky_relu": _op("leaky_relu", negative_slope="negative_slope"),
    "logit": _op("logit", epsilon="eps"),
    "logiteps_bw": _op("logit_bw", {"epsilon": 0.0001}),
    "pad": ("pad", _padding),
    "permute": _op("permute", dims="permute_dims"),
    "polygamma": _op("polygamma", k="k"),
    "polyval": _op("polyval", coeffs="coeffs"),
    "pow": _op("pow", exponent="exponent"),
    "relu_max": _op("relu_max", upper_limit="upper_limit"),
    "relu_min": _op("relu_min", lower_limit="lower_limit"),
    "repeat_2": _op("repeat", repeats="shape"),
    "repeat_interleave": _op("repeat_interleave", repeats="repeat", dim="dim"),
    "reshape": _op("reshape", new_shape="reshape_dims"),
    "rpow": _op("rpow", exponent="factor"),
    "softplus": _op("softplus", beta="beta", threshold="threshold"),
    "split": _op("split", split_size="split_size", dim="dim"),
    "split_last_dim_two_chunks_tiled": ("split", lambda _, shape: {"split_size": shape[-1] // 2, "dim": -1}),
    "threshold": _op("threshold", threshold="threshold", value="value"),
    "unary_pow_bw": _op("pow_bw", exponent="exponent"),
}
# Where the prefix changes the meaning.
_BY_FULL_NAME: dict[str, _Meaning] = {
    **{f"eltwise-{name}": (name, _approximable) for name in ("exp", "erf", "erfc")},
    "ttnn-max": ("max", _along_first),
    "ttnn-min": ("min", _along_first),
    "ttnn-sum": _op("sum", {"keepdim": False}, dim="dim"),
    "ttnn-rmsnorm": _op("rms_norm", {"epsilon": 1e-6}),
}


def _meaning(test_name: str) -> _Meaning:
    name = test_name.lower()
    short = name.removeprefix("ttnn-").removeprefix("eltwise-").replace("-", "_")
    if found := _BY_FULL_NAME.get(name) or _MEANINGS.get(short):
        return found
    raise missing("op", short, _MEANINGS)


def op_name(test_name: str) -> str:
    return _meaning(test_name)[0]


def op_and_keywords(test_name: str, args: dict[str, Any], shapes: list[Shape]) -> tuple[str, dict[str, Any]]:
    name, keywords = _meaning(test_name)
    if name == "pow" and "exponent" not in args and len(shapes) > 1:
        return "pow_tensor", {}
    try:
        return name, keywords(args, shapes[0])
    except KeyError as error:
        raise InputError(f"{name} needs the argument {error}, which its args-gen doesn't give") from None
