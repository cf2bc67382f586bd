"""Results as a Parquet file, written a row group at a time."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from opsweep.errors import InputError
from opsweep.model import METRICS, Result, Run
from opsweep.query.records import FAILURE_COUNTS, RESULT_COLUMNS, result_row
from opsweep.store.intake import pages
from opsweep.values import plain, show

_ROWS = 25_000
_OF_RUN = ("commit", "branch", "host")


def write_parquet(path: Path, results: Iterable[Result], runs: Sequence[Run]) -> int:
    """Axes differ from suite to suite, so `params` is a map from an axis to its value as text."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError("Parquet needs pyarrow: install opsweep with its `parquet` extra") from None

    types = dict.fromkeys((*RESULT_COLUMNS, *_OF_RUN), pa.string()) | {
        **dict.fromkeys((*METRICS, "failure_excess"), pa.float64()),
        **dict.fromkeys(("repeat", "data_seed", *FAILURE_COUNTS), pa.int64()),
        "limited": pa.bool_(),
        "time": pa.timestamp("us", "UTC"),
        "params": pa.map_(pa.string(), pa.string()),
    }
    schema, count = pa.schema(types, {"opsweep_format": "1"}), 0
    facts = {name: {run.id: getattr(run, name) for run in runs} for name in _OF_RUN}
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for batch in pages(map(result_row, results), _ROWS):
            columns: dict[str, Sequence] = dict(zip(types, zip(*batch, strict=True), strict=False))
            columns["time"] = [round(seconds * 1e6) for seconds in columns["time"]]
            columns["params"] = list(map(_pairs, columns["params"]))
            columns |= {name: list(map(by_run.get, columns["run_id"])) for name, by_run in facts.items()}
            writer.write_table(pa.table(columns, schema))
            count += len(batch)
    return count


@lru_cache(maxsize=_ROWS)
def _pairs(params: str) -> list[tuple[str, str]]:
    return [(name, show(value).encode(errors="replace").decode()) for name, value in plain(params).items()]
