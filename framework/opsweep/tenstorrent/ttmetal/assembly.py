"""Vectors from values that are encoded already. Files repeat their values, so each is hashed once."""

from collections.abc import Iterable
from functools import lru_cache

from opsweep.model import Vector
from opsweep.values import fragment, fragment_hash, suite_hash
from opsweep.values.identity import ID_MASK

_suite_hash = lru_cache(maxsize=256)(suite_hash)


@lru_cache(maxsize=65536)
def _part(name: str, encoded: str) -> tuple[str, int]:
    text = fragment(name, encoded)
    return text, fragment_hash(text)


def assemble(
    module: str, suite: str, values: Iterable[tuple[str, str]], invalid: str | None = None
) -> Vector:
    """`values` are `(name, encoded value)`."""
    parts = [_part(name, encoded) for name, encoded in values]
    total = _suite_hash(module, suite) + sum(each for _, each in parts)
    return Vector(f"{total & ID_MASK:016x}", module, suite, f"{{{','.join(t for t, _ in parts)}}}", invalid)
