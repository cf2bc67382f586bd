"""Sweep tests and a results database for tensor op libraries.

The names in `__init__.pyi` load on first use, so importing the package pulls in neither torch nor numba.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# After `from opsweep import *`, this `run` would be taken for the sweep module's own.
__all__ = [name for name in _names if name != "run"]
