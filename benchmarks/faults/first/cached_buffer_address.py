"""State: a cached program keeps the address of the input that it was built for.

https://github.com/tenstorrent/tt-mlir/pull/5636
"""

op = "exp"
programs = {}


def sound(x):
    return x.float().exp().to(x.dtype)


def faulty(x):
    return sound(programs.setdefault((x.shape, x.dtype, x.stride()), x))
