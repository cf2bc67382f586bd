"""Store URLs."""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from opsweep.credentials import is_secret_option, split_login
from opsweep.errors import InputError, unknown
from opsweep.settings import settings


class Address(NamedTuple):
    scheme: str
    """In lower case, and without a `+driver`."""
    user: str
    password: str
    place: str
    """The host, port and path."""
    options: dict[str, str]

    @classmethod
    def parse(cls, url: str) -> "Address":
        scheme, _, rest = url.strip().partition("://")
        return cls(scheme.partition("+")[0].lower(), *split_login(rest))

    def shown(self) -> str:
        options = urlencode(
            {name: text for name, text in self.options.items() if not is_secret_option(name)}, safe="/"
        )
        user = f"{self.user}@" if self.user else ""
        url = f"{self.scheme}://{user}{self.place.rstrip('/')}"
        return f"{url}?{options}" if options else url


def without_secrets(url: str) -> str:
    """A store's URL or path as it may be printed."""
    return Address.parse(url).shown() if "://" in url and not url.startswith("sqlite") else url


def elastic_url(name: str) -> str:
    """The URL that `--elastic` stands for: itself, or what the project's settings call so."""
    names = settings().elastic
    url = names.get(name, name)
    if url.lower().startswith(("http://", "https://")):
        return url
    if url != name or not re.fullmatch(r"[\w-]+", name):
        raise InputError("the address of an Elasticsearch server begins with https:// or http://")
    raise unknown("Elasticsearch server", name, names, "in [tool.opsweep.elastic] of pyproject.toml")
