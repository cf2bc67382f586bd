"""Measure a result against its reference, and judge it.

`Budget` imports neither torch nor numba. The other names load them on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
