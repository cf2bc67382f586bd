"""The error that rounding causes inside a sound kernel, derived from the op's reference.

Repros carry this package as text, so it uses nothing but torch and the standard library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
