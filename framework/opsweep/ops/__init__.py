"""The op catalog, and the records of one call. The catalog loads on first use, and never imports torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
