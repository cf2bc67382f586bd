"""Parameter values as JSON text that keeps their type. Reading one never evaluates or unpickles."""

from opsweep.values.codec import Codec, Objects, codec_for, dumps, loads, parse
from opsweep.values.display import plain, show
from opsweep.values.identity import data_seed, fragment, fragment_hash, suite_hash, vector_id
from opsweep.values.where import Where

__all__ = [
    "Codec",
    "Objects",
    "Where",
    "codec_for",
    "data_seed",
    "dumps",
    "fragment",
    "fragment_hash",
    "loads",
    "parse",
    "plain",
    "show",
    "suite_hash",
    "vector_id",
]
