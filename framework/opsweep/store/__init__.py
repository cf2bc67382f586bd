"""Where vectors, runs and results are kept."""

import os
import re
from pathlib import Path
from pkgutil import resolve_name

from opsweep.errors import InputError, unknown
from opsweep.settings import in_project, settings
from opsweep.store.addresses import Address
from opsweep.store.base import Count, Filter, NoStore, Store
from opsweep.store.spool import deliver_or_warn

__all__ = ["DEFAULT_STORE", "Count", "Filter", "NoStore", "Store", "open_store"]

DEFAULT_STORE = "results/opsweep.db"
_POSTGRES = ("opsweep.store.sql.postgres:PostgresStore", "postgres")
_ELASTIC = ("opsweep.store.elastic.store:ElasticStore", "elastic")
_BY_SCHEME = {
    "sqlite": ("opsweep.store.sql.sqlite:SqliteStore", ""),
    "postgresql": _POSTGRES,
    "postgres": _POSTGRES,
    "https": _ELASTIC,
    "http": _ELASTIC,
}
"""Each store's class, and the extra that installs its driver."""
# Taken for a path, a mistyped URL would become a new store with the password in its name.
_NO_PATH = re.compile(r"(^|/)(sqlite|postgres\w*|https?)(\+\w+)?:|:.*@|password=|^[\w.-]+:\d+(/|$)", re.I)


def open_store(
    url: str | os.PathLike[str] | None = None, *, create: bool = False, deliver: bool = True
) -> Store:
    """The store at a URL or SQLite path; by default the configured one, else `results/opsweep.db`.

    Without `create`, a store that doesn't exist yet is a `NoStore` error. With `deliver`, it first gets the
    results that earlier runs left in its spool.
    """
    url = os.fspath(url or settings().store or in_project(DEFAULT_STORE))
    if not re.match(r"\s*[\w+]+://", url):
        if _NO_PATH.search(url) and not os.path.isfile(url):
            raise InputError(
                "a store is a file, or a URL that begins with postgresql://, https:// or http://"
            )
        url = f"sqlite:///{Path(url).expanduser()}"
    scheme = Address.parse(url).scheme
    if scheme not in _BY_SCHEME:
        raise unknown("kind of store", scheme, _BY_SCHEME)
    name, extra = _BY_SCHEME[scheme]
    try:
        kind = resolve_name(name)
    except ImportError as error:
        if not extra:
            raise
        raise InputError(f"this store needs opsweep's `{extra}` extra to be installed: {error}") from None
    store: Store = kind(url, create)
    if deliver:
        deliver_or_warn(store)
    return store
