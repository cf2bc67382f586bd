"""Records as documents.

The top level has tt-metal's field names and spellings, for its dashboards, and is never read back. The record
itself lies whole under `opsweep`, a name that an index from tt-metal's tools has free.
"""

import math
import re
import sys
import time
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import asdict

from opsweep.model import Result, Run, Suite, Vector
from opsweep.model.records import NO_RUN
from opsweep.store.base import FIGURES, count_key
from opsweep.store.elastic.cluster import Json
from opsweep.store.intake import failure_fields, storable
from opsweep.store.upgrade import failure_in
from opsweep.values import plain, show

FORMAT = 2
"""An index may hold results of format 1 too, which have no field `failure`."""
DEFAULT_PREFIX = "ttnn_sweeps_"
_NOT_IN_A_NAME = re.compile(r'[\\/*?"<>| ,#:]')
_KEYWORD = {"type": "keyword"}
_UNSEARCHED = {"type": "object", "enabled": False}
_AS_IF_DYNAMIC = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}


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

    def _of(self, what: str, module: str) -> str:
        """Two modules may come to share an index; each document names its own."""
        name = f"{self._prefix}test_{what}_{_NOT_IN_A_NAME.sub('_', module.lower())}"
        return name.encode()[:255].decode(errors="ignore")


def _mappings(theirs: str, ours: Json, dynamic: bool) -> Json:
    properties: Json = dict.fromkeys(theirs.split(), _AS_IF_DYNAMIC)
    # tt-metal's query tool sorts by it, which text doesn't allow.
    properties["timestamp"] = _AS_IF_DYNAMIC | {"type": "date", "format": "yyyy-MM-dd_HH-mm-ss"}
    properties["opsweep"] = {
        "dynamic": False,
        "properties": ours | {"params": {"type": "text", "norms": False}},
    }
    return {"dynamic": dynamic, "date_detection": False, "properties": properties}


RECORD_MAPPINGS: Json = {
    "dynamic": False,
    "properties": {"type": _KEYWORD, "key": _KEYWORD, "family": _KEYWORD, "record": _UNSEARCHED},
}
# Parameters stand at the top level with whatever types they have, so they must never get a mapping.
VECTOR_MAPPINGS = _mappings(
    "sweep_name suite_name validity invalid_reason status input_hash tag",
    {"version": _KEYWORD, "id": _KEYWORD, "position": {"type": "long"}, "archived": {"type": "boolean"}},
    dynamic=False,
)
_FAILURE = {
    **dict.fromkeys(["symptom", "check", "phase"], _KEYWORD),
    **{name: {"type": "long"} for name in ("output", "size", "wrong", "non_finite")},
    "excess": {"type": "double", "ignore_malformed": True},
}
RESULT_MAPPINGS = _mappings(
    "sweep_name suite_name vector_id input_hash status message exception e2e_perf host user git_hash",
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


def vector_status(archived: bool) -> str:
    return f"VectorStatus.{'ARCHIVED' if archived else 'CURRENT'}"


def finite(number: float) -> float:
    """The server has no infinity, but the largest number sorts and compares as one."""
    return max(-sys.float_info.max, min(number, sys.float_info.max))


@lru_cache(maxsize=64)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S", time.gmtime(second))


def vector_document(suite: Suite, version: str, position: int, vector: Vector) -> Json:
    invalid = vector.invalid and storable(vector.invalid)
    return {name: storable(show(value)) for name, value in plain(vector.params).items()} | {
        "sweep_name": suite.module,
        "suite_name": suite.name,
        "validity": f"VectorValidity.{'VALID' if invalid is None else 'INVALID'}",
        "invalid_reason": invalid or "",
        "status": vector_status(suite.archived),
        "timestamp": _timestamp(int(suite.created)),
        "input_hash": vector.id,
        "tag": suite.tag,
        "opsweep": {
            "version": version,
            "position": position,
            "archived": suite.archived,
            "id": vector.id,
            "params": vector.params,
            "invalid": invalid,
        },
    }


def result_document(result: Result, run: Run | None) -> Json:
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
    if result.run_id == NO_RUN:  # or dashboards would count it
        return {"opsweep": ours}
    passed = result.status in ("PASS", "XPASS")
    document = {
        "sweep_name": result.module,
        "suite_name": result.suite,
        "vector_id": result.vector_id,
        "input_hash": result.vector_id,
        "status": f"TestStatus.{result.status}",
        # tt-metal's tools show a pass's message as its PCC.
        "message": str(result.pcc) if passed and result.pcc is not None else result.message,
        "e2e_perf": str(result.e2e_ms),
        "timestamp": _timestamp(int(result.time)),
        "host": run.host if run else "",
        "user": run.user if run else "",
        "git_hash": run.commit if run else "",
        "opsweep": ours,
    }
    if not passed:
        document["exception"] = result.message
    if '"device_perf"' in result.extra:
        document["device_perf"] = plain(result.extra).get("device_perf")
    return document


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
