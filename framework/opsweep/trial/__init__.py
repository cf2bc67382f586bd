"""Running a vector of a module that has no `run`: plan, draw, reference, execute, judge.

`check_axes` works without torch. The steps load it on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
