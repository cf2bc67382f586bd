"""Store URLs, and keeping the secrets in them and in the environment out of everything else."""

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode

from opsweep.errors import InputError, unknown
from opsweep.settings import settings

_SECRET_VARIABLES = ("ELASTIC_PASSWORD", "ELASTIC_API_KEY", "PGPASSWORD")
_SECRET_OPTION = re.compile(r"pass|secret|token|api_?key", re.IGNORECASE)
_SHORTEST_SECRET = 6
"""Anything shorter turns up in ordinary text by chance, and blanking it there would give it away."""
_USER = re.compile(r"([^:/?@]*)(?::(.*))?@", re.DOTALL)
_HOST_AND_OPTIONS = re.compile(r"[^@?]*(:\d+|^[^:]*)(/[^@?]*)?\?\w+=")
_met: set[str] = set()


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
        """Unlike `urlsplit`, this takes a password with a bare `/`, `?`, `#` or `@` for what it is."""
        scheme, _, rest = url.strip().partition("://")
        login = None if _HOST_AND_OPTIONS.match(rest) else _USER.match(rest)
        user, password = login.groups("") if login else ("", "")
        place, _, query = rest[login.end() if login else 0 :].partition("?")
        options = dict(parse_qsl(query))
        _met.update([password, unquote(password)], (options[name] for name in _secret_among(options)))
        return cls(scheme.partition("+")[0].lower(), unquote(user), unquote(password), place, options)

    def shown(self) -> str:
        secret = _secret_among(self.options)
        options = urlencode(
            {name: text for name, text in self.options.items() if name not in secret}, safe="/"
        )
        user = f"{self.user}@" if self.user else ""
        url = f"{self.scheme}://{user}{self.place.rstrip('/')}"
        return f"{url}?{options}" if options else url


def _secret_among(options: dict[str, str]) -> list[str]:
    return [name for name in options if _SECRET_OPTION.search(name) and name != "passfile"]


def without_secrets(url: str) -> str:
    """A store's URL or path as it may be printed."""
    return Address.parse(url).shown() if "://" in url and not url.startswith("sqlite") else url


def hide_secrets(text: str) -> str:
    secrets = _met | {os.environ.get(name, "") for name in _SECRET_VARIABLES}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def elastic_url(name: str) -> str:
    """The URL that `--elastic` stands for: itself, or what the project's settings call so."""
    names = settings().elastic
    url = names.get(name, name)
    if url.lower().startswith(("http://", "https://")):
        return url
    if url != name or not re.fullmatch(r"[\w-]+", name):
        raise InputError("the address of an Elasticsearch server begins with https:// or http://")
    raise unknown("Elasticsearch server", name, names, "in [tool.opsweep.elastic] of pyproject.toml")
