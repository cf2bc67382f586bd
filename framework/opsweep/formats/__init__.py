"""Number formats, and how values are rounded into them.

Looking a format up imports neither torch nor numba. The names that round load them on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
