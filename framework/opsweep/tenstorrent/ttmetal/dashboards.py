"""The fields that tt-metal's dashboards and query tool look for in Elasticsearch, in its spellings."""

import time
from functools import lru_cache

from opsweep.model import PASSES, Result, Run, Suite, Vector
from opsweep.store.elastic.cluster import Json
from opsweep.store.intake import storable
from opsweep.values import plain, show

_AS_IF_DYNAMIC = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}


def _properties(names: str) -> Json:
    # tt-metal's query tool sorts by the timestamp, which text doesn't allow.
    timestamp = _AS_IF_DYNAMIC | {"type": "date", "format": "yyyy-MM-dd_HH-mm-ss"}
    return dict.fromkeys(names.split(), _AS_IF_DYNAMIC) | {"timestamp": timestamp}


@lru_cache(maxsize=64)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S", time.gmtime(second))


class Dashboards:
    vector_properties = _properties("sweep_name suite_name validity invalid_reason status input_hash tag")
    result_properties = _properties(
        "sweep_name suite_name vector_id input_hash status message exception e2e_perf host user git_hash"
    )

    def archive_fields(self, archived: bool) -> Json:
        return {"status": f"VectorStatus.{'ARCHIVED' if archived else 'CURRENT'}"}

    def vector_fields(self, suite: Suite, vector: Vector) -> Json:
        return {name: storable(show(value)) for name, value in plain(vector.params).items()} | {
            "sweep_name": suite.module,
            "suite_name": suite.name,
            "validity": f"VectorValidity.{'VALID' if vector.invalid is None else 'INVALID'}",
            "invalid_reason": storable(vector.invalid or ""),
            **self.archive_fields(suite.archived),
            "timestamp": _timestamp(int(suite.created)),
            "input_hash": vector.id,
            "tag": suite.tag,
        }

    def result_fields(self, result: Result, run: Run | None) -> Json:
        passed = result.status in PASSES
        fields: Json = {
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
        }
        if not passed:
            fields["exception"] = result.message
        if '"device_perf"' in result.extra:
            fields["device_perf"] = plain(result.extra).get("device_perf")
        return fields
