"""Vector ids and data seeds. Stores hold both, so these functions must never change.

An id is the sum, modulo 2**64, of a hash of the module and suite and a hash of each `"name":value`.
A sum doesn't depend on the order of the axes, and lets a generator hash each value only once.
"""

import json
from hashlib import blake2b

ID_MASK = 2**64 - 1


def fragment(name: str, encoded: str) -> str:
    """One parameter, as it stands in a vector's `params`."""
    return f"{json.dumps(name)}:{encoded}"


def fragment_hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "big")


def suite_hash(module: str, suite: str) -> int:
    return fragment_hash(json.dumps([module, suite]))


def vector_id(module: str, suite: str, params: str) -> str:
    """The id of the vector whose parameters `dumps` wrote as `params`."""
    total = suite_hash(module, suite)
    for name, value in json.loads(params).items():
        total += fragment_hash(fragment(name, json.dumps(value, separators=(",", ":"))))
    return f"{total & ID_MASK:016x}"


def data_seed(vector_id: str, seed: int, repeat: int = 0) -> int:
    """A 31-bit seed, which `random`, NumPy and torch all take."""
    return fragment_hash(f"{vector_id} {seed} {repeat}") >> 33
