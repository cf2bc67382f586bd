import torch

USUAL = {"shape": [[8, 32]], "dtype": ["float32"], "range": [(1, 2)]}
FAULTS = ["sound", "scaled", "zeros", "narrow", "half", "nan", "two", "none", "text", "raises"]
parameters = {
    "budget": USUAL | {"fault": FAULTS},
    "pcc": USUAL | {"fault": ["flipped"], "pcc": [0.99]},
    "atol": USUAL | {"fault": ["scaled"], "atol": [0.001]},
}


def reference(a, fault):
    return 2 * a


def kernel(a, fault):
    if fault == "raises":
        raise ValueError("no kernel for 8 rows")
    b = 2 * a
    wrong = {"scaled": 1.1 * b, "zeros": 0 * b, "narrow": b[..., 1:], "half": b.half(), "flipped": b.flip(-1)}
    wrong |= {"nan": b.where(a < 1.9, torch.nan), "two": (b, b), "none": None, "text": "b"}
    return wrong.get(fault, b)
