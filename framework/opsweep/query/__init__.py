"""Asking a store questions, in the terms of a user's selection."""

from opsweep.query.lookup import NotFound, check_prefixes, find_run, find_vectors, stored_vectors
from opsweep.query.records import frame, jsonable, result_record, run_record, vector_record
from opsweep.query.selected import counts, counts_by_run, resolve, results, summary, tally
from opsweep.query.shrunk import put_shrunk, shrunk_results

__all__ = [
    "NotFound",
    "check_prefixes",
    "counts",
    "counts_by_run",
    "find_run",
    "find_vectors",
    "frame",
    "jsonable",
    "put_shrunk",
    "resolve",
    "result_record",
    "results",
    "run_record",
    "shrunk_results",
    "stored_vectors",
    "summary",
    "tally",
    "vector_record",
]
