"""Value: integer division rounds toward zero, which shows for operands of unlike sign.

https://github.com/triton-lang/triton/issues/619
"""

import torch
from _tensors import widen

op = "floor_div"


def sound(a, b):
    return torch.div(widen(a), widen(b), rounding_mode="floor").to(torch.result_type(a, b))


def faulty(a, b):
    if a.is_floating_point():
        return sound(a, b)
    return torch.div(a, b, rounding_mode="trunc")
