"""Every op on PyTorch with wide ranges and special values.

The `xfail` suites hold the ops that PyTorch's CPU kernels can get wrong there, some only in one dtype or
for a few seeds. vectors/torch.jsonl pins the faults, with a note on each.
"""

from math import inf, nan

from opsweep import log_uniform, special

from ._suites import on_floats, ops

RANGES = {
    "wide": (-100, 100),
    "huge": log_uniform(1e-30, 1e30, signed=True),
    "special": special(2, 10, values=[0, -0.0, 1, -1, inf, -inf, nan]),
}
TRIGAMMA = "polygamma digamma_bw"
EARLY_OVERFLOW = "sinh cosh i0 i1 prod cumprod sinh_bw cosh_bw i0_bw exp_bw exp2_bw expm1_bw rpow_bw"
FAULTY = {
    "wide": f"{TRIGAMMA} {EARLY_OVERFLOW} multigammaln",
    "huge": f"{TRIGAMMA} {EARLY_OVERFLOW} multigammaln erf remainder fmod ldexp matmul linear addmm "
    "layer_norm rms_norm layer_norm_plain rms_norm_plain pow_bw rsqrt_bw reciprocal_bw rdiv_bw div_bw "
    "addcdiv_bw asinh_bw acosh_bw atan2_bw ldexp_bw",
    "special": f"{TRIGAMMA} prod cumprod gelu bias_gelu",
}


def suite(name, faulty):
    chosen = ops(lambda op: on_floats(op) and (op.name in FAULTY[name].split()) == faulty)
    return {
        "op": chosen,
        "shape": [[33, 70]],
        "dtype": ["float32", "bfloat16"],
        "range": [RANGES[name]],
        "grad_range": [(-100, 100)],
    }


parameters = {
    f"xfail_{name}" if faulty else name: suite(name, faulty) for name in RANGES for faulty in (False, True)
}
