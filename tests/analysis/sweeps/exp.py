"""An exp that gives NaN where it should overflow, and is 3 ULP off between -8 and -4."""

import torch

parameters = {
    "nightly": {
        "op": ["exp"],
        "shape": [[4, 64, 64], [100, 100]],
        "dtype": ["bfloat16", "float32"],
        "range": [(-1, 1), (0, 80), (0, 100), (50, 200)],
    }
}


def kernel(a):
    result = a.double().exp()
    result = torch.where((a > -8) & (a <= -4), result * (1 + 3 * 2**-7), result)
    return torch.where(a >= 89, torch.nan, result).to(a.dtype)
