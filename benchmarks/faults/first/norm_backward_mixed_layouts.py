"""Layout: if the gradient alone is channels-last, the input is read as though it were too.

https://github.com/pytorch/pytorch/pull/64100
"""

from _kernels import is_channels_last


def reference(grad, x):
    return (grad * (x - x.mean((0, 2, 3), keepdim=True))).sum((0, 2, 3))


def sound(grad, x):
    centred = x.float() - x.float().mean((0, 2, 3), keepdim=True)
    return (grad.float() * centred).sum((0, 2, 3)).to(x.dtype)


def faulty(grad, x):
    is_hit = is_channels_last(grad) and x.is_contiguous()
    return sound(grad, x.as_strided(x.shape, grad.stride()) if is_hit else x)
