"""Asking a store questions, in the terms of a user's selection."""

from opsweep.query.gaps import Gap, gaps_of, lacking_verdicts, staleness, standing_gaps, was_to_skip
from opsweep.query.lookup import (
    NotFound,
    check_prefixes,
    find_run,
    find_vectors,
    foreign_runs,
    own_runs,
    runs_before,
    stored_vectors,
)
from opsweep.query.records import frame, jsonable, result_record, run_record, vector_record
from opsweep.query.selected import counts, counts_by_run, resolve, results, summary, tally
from opsweep.query.shrunk import put_shrunk, shrunk_results
from opsweep.query.standpoint import Standpoint, outdated, seen_from, up_to_here

__all__ = [
    "Gap",
    "NotFound",
    "Standpoint",
    "check_prefixes",
    "counts",
    "counts_by_run",
    "find_run",
    "find_vectors",
    "foreign_runs",
    "frame",
    "gaps_of",
    "jsonable",
    "lacking_verdicts",
    "outdated",
    "own_runs",
    "put_shrunk",
    "resolve",
    "result_record",
    "results",
    "run_record",
    "runs_before",
    "seen_from",
    "shrunk_results",
    "staleness",
    "standing_gaps",
    "stored_vectors",
    "summary",
    "tally",
    "up_to_here",
    "vector_record",
    "was_to_skip",
]
