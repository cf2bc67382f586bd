"""Value and shape: the padding is zero, which wins in a ragged row of negative numbers.

https://github.com/tenstorrent/tt-mlir/pull/3246
"""

op = "max"


def sound(x, dim, keepdim):
    return x.float().amax(dim, keepdim).to(x.dtype) if x.is_floating_point() else x.amax(dim, keepdim)


def faulty(x, dim, keepdim):
    top = sound(x, dim, keepdim)
    return top.clamp(min=0) if x.shape[dim] % 32 and x.shape[dim] > 32 else top
