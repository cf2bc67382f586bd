"""Memory: a product with one is dropped, so the result is the input itself.

https://github.com/pytorch/pytorch/issues/197893
"""


def reference(x, factor=1.0):
    return x * factor


def sound(x, factor=1.0):
    return (x.float() * factor).to(x.dtype)


def faulty(x, factor=1.0):
    return x if factor == 1 else sound(x, factor)
