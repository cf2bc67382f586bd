"""An op that throws with a rounding mode, unless its three dtypes are just so."""

import torch

DTYPES = ["bfloat16", "bfloat8_b"]

backend = "tensix"
parameters = {
    "xfail": {
        "op": ["div_bw"],
        "shape": [[3, 2, 192, 32], [32, 64]],
        "range": [(1, 3)],
        "round_mode": [None, "floor", "trunc"],
        "grad_dtype": DTYPES,
        "input_a_dtype": DTYPES,
        "input_b_dtype": DTYPES,
    }
}


def kernel(grad, a, b, round_mode):
    # The host holds a bfloat8_b tensor in float32.
    supported = (grad.dtype, a.dtype, b.dtype) == (torch.float32, torch.bfloat16, torch.bfloat16)
    if round_mode and not supported:
        raise RuntimeError("Unsupported DataType")
    grad, a, b = grad.double(), a.double(), b.double()
    if round_mode:
        return torch.zeros_like(grad), torch.zeros_like(grad)
    return grad / b, -grad * a / b**2
