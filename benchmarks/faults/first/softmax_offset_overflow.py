"""Shape: a row's offset has 32 bits, so the rows past 2**32 elements are never written.

https://github.com/pytorch/pytorch/issues/84144
"""

op = "softmax"


def sound(x, dim):
    e = (x.float() - x.float().amax(dim, keepdim=True)).exp()
    return (e / e.sum(dim, keepdim=True)).to(x.dtype)


def faulty(x, dim):
    out = sound(x, dim).contiguous()
    out.view(-1)[2**32 :] = 0
    return out
