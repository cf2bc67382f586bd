"""Keeping the passwords and keys in URLs and in the environment out of everything else."""

import os
import re
from functools import cache
from urllib.parse import parse_qsl, unquote

_SECRET_VARIABLES = ("ELASTIC_PASSWORD", "ELASTIC_API_KEY", "PGPASSWORD")
_SECRET_OPTION = re.compile(r"pass(?!file$)|secret|token|api_?key", re.IGNORECASE)
_SHORTEST_SECRET = 6
"""Anything shorter turns up in ordinary text by chance, and blanking it there would give it away."""
_USER = re.compile(r"([^:/?@]*)(?::(.*))?@", re.DOTALL)
_HOST_AND_OPTIONS = re.compile(r"[^@?]*(:\d+|^[^:]*)(/[^@?]*)?\?\w+=")
# A URL that was taken for a path has lost a slash. Digits after the colon are a port.
_LOGIN_IN_TEXT = re.compile(r"""(?<=\w:/)(/?[^\s:/@\[]{0,256}:)(?!\d{1,5}[/?'",)])[^\s"]{1,1024}(?=@)""")
_OPTION_IN_TEXT = re.compile(r"""([?&]\w{0,16}(?:password|secret|api_?key)=)[^\s&'"]+""", re.IGNORECASE)
_met: set[str] = set()


def is_secret_option(name: str) -> bool:
    return bool(_SECRET_OPTION.search(name))


def split_login(address: str) -> tuple[str, str, str, dict[str, str]]:
    """The user, password, place and options of what follows a URL's `://`. Its secrets are remembered.

    Unlike `urlsplit`, this takes a password with a bare `/`, `?`, `#` or `@` for what it is.
    """
    login = None if _HOST_AND_OPTIONS.match(address) else _USER.match(address)
    user, password = login.groups("") if login else ("", "")
    place, _, query = address[login.end() if login else 0 :].partition("?")
    options = dict(parse_qsl(query))
    _met.update([password, unquote(password)], (options[name] for name in filter(is_secret_option, options)))
    return unquote(user), unquote(password), place, options


@cache
def remember_secrets(word: str) -> None:
    """Those of a word that may be a URL, with or without its scheme."""
    if "://" in word:
        split_login(word.strip().partition("://")[2])
    elif re.match(r"[\w.-]+:[^/]", word):
        split_login(word)


def hide_in_urls(text: str) -> str:
    """Safe for opsweep's own words too, which a password such as `opsweep` would otherwise blank."""
    if ":/" not in text:
        return text
    return _OPTION_IN_TEXT.sub(r"\1***", _LOGIN_IN_TEXT.sub(r"\1***", text))


def hide_secrets(text: str) -> str:
    remember_secrets(os.environ.get("OPSWEEP_STORE", ""))
    secrets = _met | {os.environ.get(name, "") for name in _SECRET_VARIABLES}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return hide_in_urls(text)
