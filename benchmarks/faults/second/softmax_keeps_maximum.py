"""Value: softmax does not subtract the maximum, so large logits overflow.

https://github.com/tenstorrent/tt-metal/issues/25193
"""

from _tensors import widen

op = "softmax"


def sound(x, dim=-1):
    return widen(x).softmax(dim).to(x.dtype)


def faulty(x, dim=-1):
    powers = widen(x).exp()
    return (powers / powers.sum(dim, keepdim=True)).to(x.dtype)
