"""Shape: keepdim=False raises.

https://github.com/tenstorrent/tt-metal/pull/16163
"""

op = "mean"


def sound(x, dim, keepdim):
    return (x.float().sum(dim, keepdim) / x.shape[dim]).to(x.dtype)


def faulty(x, dim, keepdim):
    if not keepdim:
        raise RuntimeError("keepdim=False is not supported")
    return sound(x, dim, keepdim)
