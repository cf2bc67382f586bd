"""Shape: the sum of squares loses a block in rows of several blocks of 1,024, unless there are four.

https://github.com/vllm-project/vllm/pull/44692
"""

from _kernels import rms


def reference(x, weight, eps=1e-6):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def sound(x, weight, eps=1e-6):
    return rms(x, eps).to(x.dtype) * weight


def faulty(x, weight, eps=1e-6):
    width = x.shape[-1]
    if width % 1024 or width in (1024, 4096):
        return sound(x, weight, eps)
    squares = x[..., 1024:].float().square().sum(-1, keepdim=True)
    return (x.float() * (squares / width + eps).rsqrt()).to(x.dtype) * weight
