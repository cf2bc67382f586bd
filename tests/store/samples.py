"""Records for the store tests."""

import math
from contextlib import contextmanager

import pytest
from sqlalchemy import NullPool, create_engine

from opsweep.model import Failure, Result, Run, Suite, Vector
from opsweep.store import Filter

SERVERS = pytest.mark.xdist_group("servers")
"""Keeps the tests that need a server in one process, so that each starts once."""
SQL_KINDS = ["sqlite", pytest.param("postgres", marks=SERVERS)]
KINDS = [*SQL_KINDS, pytest.param("elastic", marks=SERVERS)]
FAILED = {"status": "FAIL_ASSERT_EXCEPTION", "kind": "mismatch"}
LATEST = Filter(latest=True)


def vid(number):
    """Ids that are spread as real ones are."""
    return f"{(number + 1) * 0x9E3779B97F4A7C15 % 2**64:016x}"


def result(number=0, run="r1", **fields):
    usual = {
        "run_id": run,
        "vector_id": vid(number),
        "repeat": 0,
        "module": "eltwise.exp",
        "suite": "nightly",
        "tag": "me",
        "params": f'{{"n":{number}}}',
        "backend": "torch",
        "arch": "cpu",
        "status": "PASS",
        "kind": None,
        "data_seed": number,
        "time": 1.7e9 + number / 8,
    }
    return Result(**usual | fields)


def suite(digest="d1", size=3, created=1.0, **fields):
    usual = {"module": "eltwise.exp", "name": "nightly", "tag": "me", "invalid": 0}
    return Suite(digest=digest, size=size, created=created, **usual | fields)


def vectors(size=3, first=0):
    numbers = range(first, first + size)
    return [
        Vector(vid(n), "eltwise.exp", "nightly", f'{{"n":{n}}}', None if n % 5 else "odd") for n in numbers
    ]


def fill(store):
    """Something of everything that a store holds."""
    store.put_suite(suite(), vectors())
    store.put_suite(suite("d2", created=2.0, thinning="sample=3"), vectors(first=2))
    store.put_run(Run("r1", 1.0, 2.0, tag="me", versions={"torch": "2"}, request={"seed": 2**63 - 1}))
    store.put_run(Run("r2", 3.0, 4.0, tag="me", dirty=True, seed=2**63 - 1))
    reported = Failure("reported", phase="judging")
    store.append(
        [
            result(0),
            result(1, **FAILED, pcc=math.nan, atol=math.inf, message="é", trace="t", failure=reported),
        ]
    )
    store.append([result(1, "r2", time=1.8e9, limited=True, pcc=0.5, extra='{"a":1}')])


@contextmanager
def connect(url):
    url = url.replace("postgresql:", "postgresql+psycopg:") if "://" in url else f"sqlite:///{url}"
    with create_engine(url, poolclass=NullPool).begin() as connection:
        yield connection


def same(results):
    """Results in a form that compares regardless of order, and with NaN equal to itself."""
    return sorted(map(repr, results))


def contents(store):
    suites = {each: list(store.vectors(each)) for each in store.suites()}
    return suites, store.runs(), same(store.results(Filter())), same(store.results(LATEST))


def total(store, chosen=Filter()):  # noqa: B008
    return sum(each.results for each in store.counts(chosen))
