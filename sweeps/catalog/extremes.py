"""The ops on PyTorch with wide ranges and special values.

The `xfail` suites hold what PyTorch's x86 kernels get wrong on any CPU and with any seed. What fails only on
some is in no suite, since it could be expected neither to pass nor to fail, and every machine must have the
same vectors. vectors/torch.jsonl pins faults of both sorts, each with its seed and a note.
"""

from math import inf, nan

from opsweep import log_uniform, special

from ._suites import on_floats, ops

RANGES = {
    "wide": (-100, 100),
    "huge": log_uniform(1e-30, 1e30, signed=True),
    "special": special(2, 10, values=[0, -0.0, 1, -1, inf, -inf, nan]),
}
# Each word is an op, or `op:dtype`.
FAULTY = {
    "wide": "polygamma digamma_bw i0 i1 multigammaln:bfloat16",
    "huge": "polygamma digamma_bw multigammaln prod cumprod:bfloat16 matmul linear addmm layer_norm rms_norm "
    "layer_norm_plain rms_norm_plain addcdiv_bw asinh_bw acosh_bw atan2_bw",
    "special": "polygamma digamma_bw",
}
BY_CPU = {"wide": "sinh cosh", "huge": "erf:bfloat16 remainder fmod", "special": "gelu bias_gelu"}
EARLY_OVERFLOW = "sinh_bw cosh_bw i0_bw exp_bw exp2_bw expm1_bw rpow_bw"
BY_SEED = {
    "wide": f"{EARLY_OVERFLOW} prod cumprod:bfloat16",
    "huge": f"{EARLY_OVERFLOW} sinh cosh i0 i1 ldexp ldexp_bw pow_bw rsqrt_bw reciprocal_bw rdiv_bw div_bw "
    "fmod_bw remainder_bw",
    "special": "prod cumprod:bfloat16",
}
CASES = [(op, dtype) for op in ops(on_floats) for dtype in ("float32", "bfloat16")]


def named(words):
    return [(op, dtype) for op, dtype in CASES if {op, f"{op}:{dtype}"} & set(words.split())]


def suite(name, cases):
    return {"op,dtype": cases, "shape": [[33, 70]], "range": [RANGES[name]], "grad_range": [(-100, 100)]}


parameters = {}
for name in RANGES:
    known = named(f"{FAULTY[name]} {BY_CPU[name]} {BY_SEED[name]}")
    parameters[name] = suite(name, [case for case in CASES if case not in known])
    parameters[f"xfail_{name}"] = suite(name, named(FAULTY[name]))
