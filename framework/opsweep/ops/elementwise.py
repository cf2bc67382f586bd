"""Ops that work element by element, under TT-NN's names. Their operands broadcast."""

from opsweep.comparison import EXACT, ROUNDED
from opsweep.inputs import excluding, special
from opsweep.ops.op import CHAINED, SERIES, STEPWISE, Op, family

POSITIVE = (0.01, 100)
NEAR = (-10, 10)
UNIT = (-0.99, 0.99)
DIVISOR = excluding(-100, 100, band=(-0.5, 0.5))
QUOTIENT = {"a": (-100, 100), "b": DIVISOR}
# Uniform values are never equal, zero or infinite, so they would leave a predicate's answer constant.
TIES = special(-100, 100, values=[-1, 0, 1], share=0.5)
ZEROS = special(-100, 100, values=[0], share=0.5)
NON_FINITE = special(-100, 100, share=0.5)
BITS = (-(2**15), 2**15)
SHIFT = {"a": BITS, "b": (0, 15)}


def _truth(name: str, source: str, inputs: str = TIES, scalar: bool = False) -> Op:
    return Op(name, source, inputs, budget=EXACT, takes="any", gives="truth", scalar=scalar)


def nearly_whole(quotient: str) -> str:
    """Noise for a quotient that is rounded to a whole number: one that is nearly whole can go either way."""
    return f"(torch.round({quotient}) - {quotient}).abs() <= 2 * eps * ({quotient}).abs()"


UNARY = family(
    "unary",
    Op("abs", "torch.abs(a)", budget=EXACT, takes="any"),
    Op("neg", "torch.neg(a)", budget=EXACT, takes="any"),
    Op("identity", "a.clone()", budget=EXACT, takes="any"),
    Op("sign", "torch.sign(a)", TIES, budget=EXACT, takes="any"),
    Op("floor", "torch.floor(a)", budget=EXACT, takes="any"),
    Op("ceil", "torch.ceil(a)", budget=EXACT, takes="any"),
    Op("trunc", "torch.trunc(a)", budget=EXACT, takes="any"),
    Op("round", "torch.round(a)", budget=EXACT, takes="any"),
    Op("frac", "torch.frac(a)", NEAR, budget=EXACT),
    Op("square", "torch.square(a)", budget=ROUNDED, takes="any"),
    Op("sqrt", "torch.sqrt(a)", POSITIVE),
    Op("rsqrt", "torch.rsqrt(a)", POSITIVE),
    Op("cbrt", "torch.copysign(a.abs() ** (1 / 3), a)", noise="eps * y * a.abs().log() / 3"),
    Op("reciprocal", "torch.reciprocal(a)", DIVISOR),
    Op("exp", "torch.exp(a)", NEAR),
    Op("exp2", "torch.exp2(a)", NEAR),
    Op("expm1", "torch.expm1(a)", NEAR),
    Op("log", "torch.log(a)", POSITIVE),
    Op("log2", "torch.log2(a)", POSITIVE),
    Op("log10", "torch.log10(a)", POSITIVE),
    Op("log1p", "torch.log1p(a)", (-0.99, 100)),
    Op("logit", "torch.logit(a, epsilon)", (0.01, 0.99), {"epsilon": None}, noise="2 * eps"),
    Op("sin", "torch.sin(a)", NEAR),
    Op("cos", "torch.cos(a)", NEAR),
    Op("tan", "torch.tan(a)", (-1.45, 1.45)),
    Op("asin", "torch.asin(a)", (-1, 1)),
    Op("acos", "torch.acos(a)", (-1, 1)),
    Op("atan", "torch.atan(a)", NEAR),
    Op("sinh", "torch.sinh(a)", (-9, 9)),
    Op("cosh", "torch.cosh(a)", (-9, 9)),
    Op("tanh", "torch.tanh(a)", (-4, 4)),
    Op("asinh", "torch.asinh(a)"),
    Op("acosh", "torch.acosh(a)", (1.01, 100)),
    Op("atanh", "torch.atanh(a)", UNIT),
    Op("erf", "torch.erf(a)", excluding(-3, 3, band=(-0.01, 0.01))),
    Op("erfc", "torch.erfc(a)", (-3, 3)),
    Op("erfinv", "torch.erfinv(a)", UNIT, budget=CHAINED),
    Op("lgamma", "torch.lgamma(a)", (0.1, 100), budget=CHAINED, noise="acc"),
    Op("digamma", "torch.digamma(a)", (0.1, 100), budget=CHAINED, noise="8 * acc"),
    Op("polygamma", "torch.polygamma(k, a)", (1, 10), {"k": 1}, budget=SERIES),
    Op("multigammaln", "torch.mvlgamma(a, 4)", (1.6, 100), budget=CHAINED, noise="4 * eps * (1 + a)"),
    Op("i0", "torch.i0(a)", NEAR, budget=SERIES),
    Op("i1", "torch.special.i1(a)", NEAR, budget=SERIES),
    Op("deg2rad", "torch.deg2rad(a)"),
    Op("rad2deg", "torch.rad2deg(a)"),
    Op("pow", "torch.pow(a, exponent)", (0.1, 10), {"exponent": 2.5}),
    Op(
        "rpow",
        "torch.pow(exponent, a)",
        (-5, 5),
        {"exponent": 2.5},
        noise="acc * y * a * torch.tensor(abs(exponent) or 1).log()",
    ),
    Op(
        "rdiv",
        "torch.div(torch.full_like(a, scalar), a, rounding_mode=round_mode)",
        DIVISOR,
        {"scalar": 50.0, "round_mode": None},
        noise=f"({nearly_whole('scalar / a')}) * (round_mode is not None)",
    ),
    Op("clamp", "torch.clamp(a, min, max)", keywords={"min": 0, "max": 50}, budget=EXACT, takes="any"),
    Op("clip", "torch.clip(a, min, max)", keywords={"min": 0, "max": 50}, budget=EXACT, takes="any"),
    Op("fill", "torch.full_like(a, fill_value)", keywords={"fill_value": 3}, budget=EXACT, takes="any"),
    Op("zeros_like", "torch.zeros_like(a)", budget=EXACT, takes="any"),
    Op("ones_like", "torch.ones_like(a)", budget=EXACT, takes="any"),
    Op(
        "polyval",
        "sum(coeff * a**power for power, coeff in enumerate(reversed(coeffs)))",
        (-4, 4),
        {"coeffs": (1.5, -2.0, 0.5)},
        noise="eps * len(coeffs) * sum(abs(k * a**n) for n, k in enumerate(reversed(coeffs)))",
    ),
    Op("bitwise_not", "torch.bitwise_not(a)", BITS, budget=EXACT, takes="integer"),
    _truth("eqz", "a == 0"),
    _truth("nez", "a != 0"),
    _truth("gtz", "a > 0"),
    _truth("gez", "a >= 0"),
    _truth("ltz", "a < 0"),
    _truth("lez", "a <= 0"),
    _truth("signbit", "torch.signbit(a)"),
    _truth("logical_not", "torch.logical_not(a)", ZEROS),
    _truth("isfinite", "torch.isfinite(a)", NON_FINITE),
    _truth("isinf", "torch.isinf(a)", NON_FINITE),
    _truth("isnan", "torch.isnan(a)", NON_FINITE),
    _truth("isposinf", "torch.isposinf(a)", NON_FINITE),
    _truth("isneginf", "torch.isneginf(a)", NON_FINITE),
)

ACTIVATIONS = family(
    "activation",
    Op("relu", "torch.relu(a)", budget=EXACT, takes="any"),
    Op("relu6", "F.relu6(a)", NEAR, budget=EXACT),
    Op("relu_max", "torch.relu(a).clamp(max=upper_limit)", NEAR, {"upper_limit": 6.0}, budget=EXACT),
    Op("relu_min", "torch.clamp(a, min=lower_limit)", NEAR, {"lower_limit": 1.0}, budget=EXACT),
    Op("leaky_relu", "F.leaky_relu(a, negative_slope)", NEAR, {"negative_slope": 0.01}),
    Op("elu", "F.elu(a, alpha)", NEAR, {"alpha": 1.0}),
    Op("celu", "F.celu(a, alpha)", NEAR, {"alpha": 1.0}, budget=CHAINED),
    Op("selu", "F.selu(a)", NEAR, budget=CHAINED),
    Op("gelu", "F.gelu(a, approximate=approximate)", (-5, 5), {"approximate": "none"}, noise="4 * acc * a"),
    Op("sigmoid", "torch.sigmoid(a)", NEAR, budget=CHAINED, noise="tiny"),
    Op("log_sigmoid", "F.logsigmoid(a)", NEAR, budget=CHAINED),
    Op("silu", "F.silu(a)", NEAR, budget=CHAINED, noise="tiny * a"),
    Op("swish", "F.silu(a)", NEAR, budget=CHAINED, noise="tiny * a"),
    Op("mish", "F.mish(a)", NEAR, budget=CHAINED, noise="tiny * a"),
    Op("softplus", "F.softplus(a, beta, threshold)", NEAR, {"beta": 1.0, "threshold": 20.0}, budget=CHAINED),
    Op("softsign", "F.softsign(a)", NEAR, budget=STEPWISE),
    Op("softshrink", "F.softshrink(a, lambd)", (-4, 4), {"lambd": 0.5}, budget=ROUNDED),
    Op("hardshrink", "F.hardshrink(a, lambd)", (-4, 4), {"lambd": 0.5}, budget=EXACT),
    Op("tanhshrink", "F.tanhshrink(a)", (-4, 4), noise="2 * eps * torch.tanh(a)"),
    Op("hardsigmoid", "F.hardsigmoid(a)", (-5, 5), noise="acc"),
    Op("hardswish", "F.hardswish(a)", (-5, 5), noise="acc * a"),
    Op(
        "hardtanh",
        "F.hardtanh(a, min_val, max_val)",
        (-2, 2),
        {"min_val": -1.0, "max_val": 1.0},
        budget=EXACT,
    ),
    Op("heaviside", "torch.heaviside(a, torch.full_like(a, value))", TIES, {"value": 0.5}, budget=EXACT),
    Op(
        "threshold", "F.threshold(a, threshold, value)", NEAR, {"threshold": 1.0, "value": -2.0}, budget=EXACT
    ),
)

BINARY = family(
    "binary",
    Op("add", "torch.add(a, b)", budget=ROUNDED, takes="any", scalar=True),
    Op("sub", "torch.sub(a, b)", budget=ROUNDED, takes="any", scalar=True),
    Op("rsub", "torch.rsub(a, b)", budget=ROUNDED, takes="any", scalar=True),
    Op("mul", "torch.mul(a, b)", budget=ROUNDED, takes="any", scalar=True),
    Op(
        "div",
        "torch.div(a, b, rounding_mode=round_mode)",
        QUOTIENT,
        {"round_mode": None},
        noise=f"({nearly_whole('a / b')}) * (round_mode is not None)",
        scalar=True,
    ),
    Op(
        "div_no_nan",
        "torch.where(torch.as_tensor(b) == 0, 0, a / b)",
        {"a": (-100, 100), "b": special(DIVISOR, values=[0])},
        scalar=True,
    ),
    Op(
        "floor_div",
        "torch.floor_divide(a, b)",
        QUOTIENT,
        noise=nearly_whole("a / b"),
        takes="any",
        scalar=True,
    ),
    Op("remainder", "torch.remainder(a, b)", QUOTIENT, budget=ROUNDED, takes="any", scalar=True),
    Op("fmod", "torch.fmod(a, b)", QUOTIENT, budget=ROUNDED, takes="any", scalar=True),
    Op("addalpha", "torch.add(a, b, alpha=alpha)", keywords={"alpha": 2.5}, noise="eps * alpha * b"),
    Op("subalpha", "torch.sub(a, b, alpha=alpha)", keywords={"alpha": 2.5}, noise="eps * alpha * b"),
    Op("maximum", "torch.maximum(a, b)", budget=EXACT, takes="any"),
    Op("minimum", "torch.minimum(a, b)", budget=EXACT, takes="any"),
    Op("squared_difference", "torch.square(a - b)", budget=STEPWISE, takes="any", scalar=True),
    Op("hypot", "torch.hypot(a, b)"),
    Op("atan2", "torch.atan2(a, b)"),
    Op("ldexp", "torch.ldexp(a, b)", {"a": (-10, 10), "b": NEAR}, budget=STEPWISE, noise="tiny * a"),
    Op("pow_tensor", "torch.pow(a, b)", {"a": (0.1, 10), "b": (-3, 3)}),
    Op("logaddexp", "torch.logaddexp(a, b)", NEAR, noise="2 * eps"),
    Op("logaddexp2", "torch.logaddexp2(a, b)", NEAR, noise="2 * eps"),
    Op("xlogy", "torch.xlogy(a, b)", {"a": (-100, 100), "b": POSITIVE}, budget=STEPWISE),
    Op("bias_gelu", "F.gelu(a + b)", (-3, 3), noise="(eps + 4 * acc) * (a + b)", scalar=True),
    Op("prelu", "torch.where(a < 0, a * b, a)", {"a": NEAR, "b": (0, 1)}, budget=ROUNDED, scalar=True),
    Op(
        "isclose",
        "torch.isclose(a, b, rel_tol, abs_tol, equal_nan)",
        TIES,
        {"rel_tol": 1e-5, "abs_tol": 1e-8, "equal_nan": False},
        budget=EXACT,
        gives="truth",
    ),
    _truth("eq", "a == b", scalar=True),
    _truth("ne", "a != b", scalar=True),
    _truth("gt", "a > b", scalar=True),
    _truth("ge", "a >= b", scalar=True),
    _truth("lt", "a < b", scalar=True),
    _truth("le", "a <= b", scalar=True),
    _truth("logical_and", "(a != 0) & (b != 0)", ZEROS, scalar=True),
    _truth("logical_or", "(a != 0) | (b != 0)", ZEROS, scalar=True),
    _truth("logical_xor", "(a != 0) ^ (b != 0)", ZEROS, scalar=True),
    Op("bitwise_and", "torch.bitwise_and(a, b)", BITS, budget=EXACT, takes="integer", scalar=True),
    Op("bitwise_or", "torch.bitwise_or(a, b)", BITS, budget=EXACT, takes="integer", scalar=True),
    Op("bitwise_xor", "torch.bitwise_xor(a, b)", BITS, budget=EXACT, takes="integer", scalar=True),
    Op("bitwise_left_shift", "a << b", SHIFT, budget=EXACT, takes="integer", scalar=True),
    Op("bitwise_right_shift", "a >> b", SHIFT, budget=EXACT, takes="integer", scalar=True),
    Op("gcd", "torch.gcd(a, b)", (-1000, 1000), budget=EXACT, takes="integer"),
    Op("lcm", "torch.lcm(a, b)", (-11, 12), budget=EXACT, takes="integer"),
)

TERNARY = family(
    "ternary",
    Op(
        "where",
        "torch.where(a != 0, b, c)",
        {"a": ZEROS, "b": (-100, 100), "c": (-100, 100)},
        budget=EXACT,
        mask=("a",),
        takes="any",
    ),
    Op("mac", "a * b + c", noise="eps * a * b", takes="any"),
    Op(
        "addcmul",
        "torch.addcmul(a, b, c, value=value)",
        keywords={"value": 1.5},
        noise="2 * eps * value * b * c",
    ),
    Op(
        "addcdiv",
        "torch.addcdiv(a, b, c, value=value)",
        {"a": (-100, 100), "b": (-100, 100), "c": DIVISOR},
        {"value": 1.5},
        noise="2 * eps * value * b / c",
    ),
    Op(
        "lerp",
        "torch.lerp(a, b, c)",
        {"a": (-100, 100), "b": (-100, 100), "c": (0, 1)},
        noise="2 * eps * (b - a) * c",
    ),
)

TYPECAST = family("typecast", Op("typecast", "a.clone()", budget=EXACT, takes="any"))

OPS = [*UNARY, *ACTIVATIONS, *BINARY, *TERNARY, *TYPECAST]
