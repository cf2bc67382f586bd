"""Records as documents.

A record lies whole under `opsweep`. The top level is left to other tools that share the index, and is never
read back.
"""

import math
import re
import sys
from collections import ChainMap
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import asdict

from opsweep.model import Result, Suite, Vector
from opsweep.model.records import NO_RUN
from opsweep.store.base import FIGURES, count_key
from opsweep.store.elastic.cluster import Json
from opsweep.store.intake import failure_fields, storable
from opsweep.store.upgrade import failure_in

FORMAT = 3
"""An index may hold results of format 1 too, which have no field `failure`."""
DEFAULT_PREFIX = "ttnn_sweeps_"
_NOT_IN_A_NAME = re.compile(r'[\\/*?"<>| ,#:]')
_KEYWORD = {"type": "keyword"}
_UNSEARCHED = {"type": "object", "enabled": False}


class Indexes:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.records = f"{prefix}opsweep"
        """Runs and suites."""
        self.all_results = f"{prefix}test_results_*"

    def results(self, module: str) -> str:
        return self._of("results", module)

    def vectors(self, module: str) -> str:
        return self._of("vectors", module)

    def shared(self, index: str) -> str:
        """Where a module's documents lie. An index for each would pass a node's limit of 1,000 shards."""
        return self._of("results" if index.startswith(self.results("")) else "vectors", ".shared")

    def _of(self, what: str, module: str) -> str:
        """Two modules may come to share an index; each document names its own."""
        name = f"{self._prefix}test_{what}_{_NOT_IN_A_NAME.sub('_', module.lower())}"
        return name.encode()[:255].decode(errors="ignore")


def _mappings(ours: Json, dynamic: bool) -> Json:
    properties = ours | {"params": {"type": "text", "norms": False}}
    whole = {"opsweep": {"dynamic": False, "properties": properties}}
    return {"dynamic": dynamic, "date_detection": False, "properties": whole}


def with_properties(mappings: Json, others: Iterable[Json]) -> Json:
    return mappings | {"properties": dict(ChainMap(mappings["properties"], *others))}


RECORD_MAPPINGS: Json = {
    "dynamic": False,
    "properties": {"type": _KEYWORD, "key": _KEYWORD, "family": _KEYWORD, "record": _UNSEARCHED},
}
# Parameters may stand at the top level with whatever types they have, so they must never get a mapping.
VECTOR_MAPPINGS = _mappings(
    {"version": _KEYWORD, "id": _KEYWORD, "position": {"type": "long"}, "archived": {"type": "boolean"}},
    dynamic=False,
)
_FAILURE = {
    **dict.fromkeys(["symptom", "check", "phase"], _KEYWORD),
    **{name: {"type": "long"} for name in ("output", "size", "wrong", "non_finite", "call")},
    "excess": {"type": "double", "ignore_malformed": True},
}
RESULT_MAPPINGS = _mappings(
    dict.fromkeys(["run_id", "vector_id", "module", "suite", "tag", "backend", "arch"], _KEYWORD)
    | dict.fromkeys(["status", "kind", "group"], _KEYWORD)
    | {name: {"type": "double"} for name in ("time", "duration_ms", *FIGURES)}
    | {name: {"type": "long"} for name in ("repeat", "data_seed")}
    | {name: {"type": "boolean"} for name in ("limited", "latest")}
    | {"date": {"type": "date", "format": "epoch_second"}, "failure": {"properties": _FAILURE}},
    dynamic=True,
)


def digest(*parts: object) -> str:
    return blake2b(msgspec.json.encode(parts), digest_size=16).hexdigest()


def version_of(suite: Suite) -> str:
    return digest(suite.module, suite.name, suite.tag, suite.digest)


def family_of(suite: Suite) -> str:
    return digest(suite.module, suite.name, suite.tag)


def finite(number: float) -> float:
    """The server has no infinity, but the largest number sorts and compares as one."""
    return max(-sys.float_info.max, min(number, sys.float_info.max))


def vector_record(suite: Suite, version: str, position: int, vector: Vector) -> Json:
    return {
        "version": version,
        "position": position,
        "archived": suite.archived,
        "id": vector.id,
        "params": vector.params,
        "invalid": vector.invalid and storable(vector.invalid),
    }


def result_record(result: Result) -> Json:
    ours = asdict(result)
    ours |= {
        "failure": result.failure and failure_fields(result.failure),
        "latest": result.run_id != NO_RUN,
        "date": int(result.time),
        "group": msgspec.json.encode(count_key(result)).decode(),
    }
    for name in FIGURES:
        if (figure := ours[name]) is not None and not math.isfinite(figure):
            ours.setdefault("non_finite", {})[name] = str(figure)
            ours[name] = None if math.isnan(figure) else finite(figure)
    return ours


def without_free_fields(document: Json, mappings: Json) -> Json:
    """For an index whose dynamic mappings give a parameter or a timing another type."""
    return {name: value for name, value in document.items() if name in mappings["properties"]}


def read_results(hits: list[Json]) -> list[Result]:
    records: list[dict[str, Any]] = [hit["_source"]["opsweep"] for hit in hits]
    for record in records:
        if "non_finite" in record:
            record |= {name: float(text) for name, text in record["non_finite"].items()}
        if "failure" not in record:
            record["failure"] = failure_in(record["kind"], record["message"])
    return msgspec.convert(records, list[Result], strict=False)
