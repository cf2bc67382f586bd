"""Reads the documents that tt-metal's runner wrote to Elasticsearch."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opsweep.errors import InputError
from opsweep.model import Result
from opsweep.tenstorrent.ttmetal.outcomes import read_time
from opsweep.tenstorrent.ttmetal.results_export import read_runs
from opsweep.tenstorrent.ttmetal.vectors_export import read_vector


def time(document: dict[str, Any]) -> float:
    with suppress(InputError):
        return read_time(document.get("timestamp"))
    return 0.0


def result(document: dict[str, Any], vector: dict[str, Any] | None) -> Result:
    """A document is a record of the older results_export files. Its parameters are in its vector's."""
    found = next(read_runs(Path("a document"), [document])).results[0]
    with suppress(InputError):
        known = read_vector(vector or {}, found.module, found.suite)
        return replace(found, vector_id=known.id, params=known.params)
    return found
