"""Where vectors, runs and results are kept."""

import os
from pathlib import Path
from pkgutil import resolve_name

from opsweep.errors import unknown
from opsweep.settings import settings
from opsweep.store.base import Count, Filter, NoStore, Store

__all__ = ["DEFAULT_STORE", "Count", "Filter", "NoStore", "Store", "open_store"]

DEFAULT_STORE = "results/opsweep.db"
_BY_SCHEME = {
    "sqlite": "opsweep.store.sql.sqlite:SqliteStore",
}


def open_store(url: str | os.PathLike[str] | None = None, *, create: bool = False) -> Store:
    """The store at a URL or SQLite path; by default the configured one, else `results/opsweep.db`.

    Without `create`, a store that doesn't exist yet is a `NoStore` error.
    """
    url = os.fspath(url or settings().store or DEFAULT_STORE)
    if "://" not in url:
        url = f"sqlite:///{Path(url).expanduser()}"
    scheme = url.partition("://")[0].partition("+")[0].lower()
    if scheme not in _BY_SCHEME:
        raise unknown("kind of store", scheme, _BY_SCHEME)
    store: Store = resolve_name(_BY_SCHEME[scheme])(url, create)
    return store
