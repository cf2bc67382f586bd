"""Stored records as plain dicts and DataFrames."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, astuple

from opsweep.model import METRICS, Failure, Result, Run, Suite, Vector
from opsweep.values import plain

if TYPE_CHECKING:
    import pandas as pd

FAILURE_COLUMNS = {f"failure_{name}": name for name in Failure.__struct_fields__}
"""With a prefix, as an axis named `size` or `phase` must keep its column."""
RESULT_COLUMNS = (*Result.__struct_fields__[:-1], *FAILURE_COLUMNS)
FAILURE_COUNTS = ("failure_output", "failure_size", "failure_wrong", "failure_non_finite", "failure_call")
_NO_FAILURE = dict.fromkeys(FAILURE_COLUMNS)
_NONES = tuple(_NO_FAILURE.values())


def result_row(result: Result) -> tuple[Any, ...]:
    """The values of `RESULT_COLUMNS`."""
    return astuple(result)[:-1] + (astuple(result.failure) if result.failure else _NONES)


def timestamp(seconds: float | None) -> str | None:
    return (
        None
        if seconds is None
        else datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="seconds")
    )


def result_record(result: Result) -> dict[str, Any]:
    extra = plain(result.extra) if result.extra else {}
    fields = asdict(result)
    failure = fields.pop("failure")
    fields.update(zip(FAILURE_COLUMNS, astuple(failure), strict=True) if failure else _NO_FAILURE)
    fields.update(params=plain(result.params), time=timestamp(result.time), extra=extra)
    return fields


def vector_record(vector: Vector, suite: Suite | None) -> dict[str, Any]:
    """`suite` is None for a vector that only results hold."""
    return {
        "vector_id": vector.id,
        "module": vector.module,
        "suite": vector.suite,
        "tag": suite and suite.tag,
        "params": plain(vector.params),
        "valid": vector.invalid is None,
        "invalid_reason": vector.invalid,
        "archived": bool(suite and suite.archived),
    }


def run_record(run: Run) -> dict[str, Any]:
    fields = asdict(run) | {"started": timestamp(run.started), "finished": timestamp(run.finished)}
    fields["errors"] = list(map(str, run.errors))
    del fields["sources"], fields["libraries"]
    return {"run_id": fields.pop("id"), **fields}


def jsonable(value: Any) -> Any:
    """A plain value for strict JSON, where non-finite numbers must be the strings `nan`, `inf`, `-inf`."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    return (
        [jsonable(item) for item in value]
        if isinstance(value, list | tuple | set | frozenset)
        else repr(value)
    )


def axis_column(name: str, taken: Iterable[str]) -> str:
    """An axis that is named like a result's own field gets the column `params.NAME`."""
    return f"params.{name}" if name in taken else name


def frame(results: Iterable[Result]) -> pd.DataFrame:
    """A row a result and a column an axis. Lists become tuples, so that they can be grouped by."""
    import pandas as pd

    table = pd.DataFrame(map(result_row, results), columns=list(RESULT_COLUMNS))
    floats, counts = (*METRICS, "failure_excess"), ("data_seed", *FAILURE_COUNTS)
    table = table.astype({**dict.fromkeys(floats, float), **dict.fromkeys(counts, "Int64"), "limited": bool})
    table["time"] = pd.to_datetime(table["time"], unit="s", utc=True)
    codes, texts = pd.factorize(table.pop("params"))
    # Through objects, or a column of whole numbers with gaps would turn into floats.
    axes = pd.DataFrame([plain(text) for text in texts], dtype=object)
    for name in axes:
        column = pd.Series([_hashable(value) for value in axes[name]], dtype=object)
        column = column if column.isna().any() else column.infer_objects()
        table[axis_column(str(name), RESULT_COLUMNS)] = column.take(codes).reset_index(drop=True)
    return table


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
