"""Stores to time, and made-up results to fill them with."""

import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import ROOT
from opsweep.model import Failure, Result, Run
from opsweep.store import Store, open_store

sys.path.append(str(ROOT / "tests"))
from store.gateway import Gateway
from store.servers import OpenSearch, Postgres

STORES = ("SQLite", "PostgreSQL", "OpenSearch")
SEED = 1234567
"""The first result has this `data_seed`."""
QUERIES = {
    "summary": ("query", "summary"),
    "a page of failures": ("query", "failures"),
    "a data_seed": ("query", "detail", "--data-seed", SEED),
}
_MODULE, _BATCH = 20_000, 4000
_PARAMS = '{"op":"exp","shape":[1,2,%d,96],"dtype":"bfloat16","layout":"tile","range":{"$tuple":[-100,100]}}'
_PASS = ("PASS", None, "")
_FAIL = ("FAIL_ASSERT_EXCEPTION", "mismatch", "3 of 4096 elements are off; the worst is 1.5 at (0, 1, 2, 3)")


@contextmanager
def empty_store(kind: str, folder: Path) -> Iterator[str]:
    """Its URL. The servers run with their default settings, on the same cores as opsweep."""
    if kind == "SQLite":
        yield str(folder / "store.db")
    elif kind == "PostgreSQL":
        with Postgres() as postgres:
            yield postgres.new_store()
    else:
        with OpenSearch() as search, Gateway(search.port) as gateway:
            # A team's server has long compiled its hot code.
            with open_store(f"{gateway.url}?prefix=warm_", create=True) as store:
                write(store, "first", 0, 20_000)
                write(store, "second", 0, 4000)
            yield gateway.url


def results(run_id: str, start: int, stop: int) -> list[Result]:
    """One in 20 fails. Ids and seeds are as scattered as real ones."""
    draw, made = random.Random(start).random, []
    for n in range(start, stop):
        status, kind, message = _FAIL if n % 20 == 7 else _PASS
        place = f"{n * 0x9E3779B97F4A7C15 % 2**64:016x}", 0, f"eltwise.op{n // _MODULE}", "nightly", "ci"
        outcome = status, kind, (SEED + n * 48271) % (2**31 - 1), time.time(), draw(), message, ""
        figures = draw(), draw(), draw(), draw(), draw()
        failure = Failure("inaccurate", "worst", "judging", None, 4096, 3, 0, draw()) if kind else None
        where = _PARAMS % n, "ttnn", "wormhole_b0"
        made.append(Result(run_id, *place, *where, *outcome, *figures, failure=failure))
    return made


def write(store: Store, run_id: str, start: int, stop: int) -> float:
    """The seconds that storing takes, in batches as large as a fast run's."""
    store.put_run(Run(run_id, time.time(), time.time(), tag="ci"))
    seconds = 0.0
    for at in range(start, stop, _BATCH):
        batch = results(run_id, at, min(at + _BATCH, stop))
        began = time.perf_counter()
        store.append(batch)
        seconds += time.perf_counter() - began
    return seconds
