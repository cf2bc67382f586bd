"""What the SQL stores share. A subclass supplies the engine, the write lock and the meaning of errors."""

import json
import math
import operator
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, ClassVar

from msgspec.structs import asdict, astuple
from sqlalchemy import ColumnElement, Connection, Engine, and_, false, func, or_, select, true
from sqlalchemy.exc import DBAPIError

from opsweep.errors import OpsweepError
from opsweep.model import Result, Run, Suite, Vector
from opsweep.store.base import Count, Filter, NoStore, Store
from opsweep.store.sql import schema
from opsweep.store.sql.schema import GROUP, results, runs, suites, vectors

_PAGE = 10_000
_ROWS_A_STATEMENT = 250
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_RESULT_FIELDS = Result.__struct_fields__
_FIGURES = [_RESULT_FIELDS.index(name) for name in ("pcc", "atol", "rtol", "ulp", "floor_pcc", "e2e_ms")]
_figures = operator.itemgetter(*_FIGURES)
_KEEP_THE_LATER = (
    "(run_id, vector_id, repeat) DO UPDATE SET latest = true, "
    + ", ".join(f'"{name}" = excluded."{name}"' for name in _RESULT_FIELDS)
    + " WHERE excluded.time > results.time"
)
_SUPERSEDE = """
UPDATE results SET latest = false WHERE vector_id IN ({ids}) AND latest = true AND EXISTS (
    SELECT 1 FROM results AS later WHERE later.vector_id = results.vector_id AND later.latest = true
    AND later.run_id <> results.run_id AND later.tag = results.tag AND later.backend = results.backend
    AND results.arch IN (later.arch, '') AND (later.time, later.run_id) > (results.time, results.run_id))
"""


class SqlStore(Store):
    placeholder: ClassVar[str]

    def __init__(self, engine: Engine, url: str, create: bool) -> None:
        self._engine, self.url = engine, url
        try:
            with self._reading() as connection:
                found = schema.revision(connection, url)
            if found is None and not create:
                raise NoStore(url)
            if found != schema.REVISIONS[-1]:
                with self._writing() as connection:
                    # Another process may have got here first.
                    (schema.migrate if schema.revision(connection, url) else schema.create)(connection)
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _lock(self, connection: Connection) -> None:
        """Begin a transaction that no other writer overlaps."""

    @abstractmethod
    def _explain(self, error: BaseException) -> OpsweepError:
        """The driver's error as one for users."""

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise self._explain(error.orig or error) from error

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._reading() as connection:
            self._lock(connection)
            yield connection
            connection.commit()

    def _insert(
        self,
        connection: Connection,
        table: str,
        columns: Sequence[str],
        rows: Sequence[Sequence[Any]],
        conflict: str,
    ) -> None:
        """Many rows a statement, straight to the driver: several times faster than SQLAlchemy's own way."""
        names = ", ".join(f'"{name}"' for name in columns)
        row = f"({','.join([self.placeholder] * len(columns))})"
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            part = rows[start : start + _ROWS_A_STATEMENT]
            statement = (
                f"INSERT INTO {table} ({names}) VALUES {','.join([row] * len(part))} ON CONFLICT {conflict}"
            )
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(part)))

    def put_suite(self, suite: Suite, vectors: Iterable[Vector]) -> None:
        fields = {**asdict(suite), "complete": False}
        with self._writing() as connection:
            self._insert(connection, "suites", list(fields), [list(fields.values())], "DO NOTHING")
            key, complete = connection.execute(
                select(suites.c.key, suites.c.complete).where(_is(suite))
            ).one()
        # Whoever writes the same version, at the same time or after a kill, writes the same rows.
        rows = ((key, position, each.id, each.params, each.invalid) for position, each in enumerate(vectors))
        while not complete and (page := list(islice(rows, _PAGE))):
            with self._writing() as connection:
                self._insert(connection, "vectors", schema.vectors.columns.keys(), page, "DO NOTHING")
        with self._writing() as connection:
            if not suite.archived:
                connection.execute(suites.update().where(_is_named(suite)).values(archived=True))
            connection.execute(
                suites.update().where(_is(suite)).values(archived=suite.archived, complete=True)
            )

    def suites(self) -> list[Suite]:
        query = select(*(suites.c[name] for name in Suite.__struct_fields__)).where(suites.c.complete)
        with self._reading() as connection:
            return [Suite(*row) for row in connection.execute(query.order_by(suites.c.created, suites.c.key))]

    def vectors(self, suite: Suite, prefixes: Sequence[str] = ()) -> Iterator[Vector]:
        key = select(suites.c.key).where(_is(suite)).scalar_subquery()
        query = select(vectors.c.position, vectors.c.id, vectors.c.params, vectors.c.invalid)
        query = query.where(vectors.c.suite_key == key, _starts_with(vectors.c.id, prefixes))
        after, module, name = -1, suite.module, suite.name
        # In pages, as a reader that stayed open for a whole run would keep the log from being recycled.
        while True:
            with self._reading() as connection:
                paged = query.where(vectors.c.position > after).order_by(vectors.c.position).limit(_PAGE)
                page = connection.execute(paged).all()
            for _, vector_id, params, invalid in page:
                yield Vector(vector_id, module, name, params, invalid)
            if len(page) < _PAGE:
                return
            after = page[-1].position

    def put_run(self, run: Run) -> None:
        fields = asdict(run) | {"versions": json.dumps(run.versions), "request": json.dumps(run.request)}
        with self._writing() as connection:
            connection.execute(runs.delete().where(runs.c.id == run.id))
            connection.execute(runs.insert().values(fields))

    def runs(self) -> list[Run]:
        with self._reading() as connection:
            rows = connection.execute(select(runs).order_by(runs.c.started, runs.c.id)).mappings().all()
        return [
            Run(**{**row, "versions": json.loads(row["versions"]), "request": json.loads(row["request"])})
            for row in rows
        ]

    def append(self, results: Sequence[Result]) -> None:
        # One statement may not change a row twice.
        by_identity = {(each.run_id, each.vector_id, each.repeat): each for each in results}
        if len(by_identity) < len(results):
            in_order = sorted(results, key=operator.attrgetter("time"))
            by_identity = {(each.run_id, each.vector_id, each.repeat): each for each in in_order}
        rows = [_to_row(each) for each in by_identity.values()]
        ids = sorted({each.vector_id for each in results})
        with self._writing() as connection:
            self._insert(connection, "results", _RESULT_FIELDS, rows, _KEEP_THE_LATER)
            for start in range(0, len(ids), _PAGE):
                part = tuple(ids[start : start + _PAGE])
                marks = ",".join([self.placeholder] * len(part))
                connection.exec_driver_sql(self._supersede(marks), part)

    def _supersede(self, marks: str) -> str:
        return _SUPERSEDE.format(ids=marks)

    def results(self, chosen: Filter, limit: int | None = None) -> Iterator[Result]:
        query = select(*(results.c[name] for name in _RESULT_FIELDS)).where(_matches(chosen))
        with self._reading() as connection:
            streaming = connection.execution_options(yield_per=2000)
            for row in streaming.execute(query.order_by(results.c.key).limit(limit)):
                yield _from_row(row)

    def counts(self, chosen: Filter) -> list[Count]:
        # Grouping by an index's own columns, its first included, needs no sort.
        columns = [results.c[name] for name in ("run_id" if chosen.run_ids else "latest", *GROUP)]
        totals: Counter[tuple] = Counter()
        with self._reading() as connection:
            query = select(*columns, func.count()).where(_matches(chosen)).group_by(*columns)
            for _, *group, count in connection.execute(query):
                totals[tuple(group)] += count
        return [Count._make((*group, count)) for group, count in totals.items()]

    def close(self) -> None:
        self._engine.dispose()


def _to_row(result: Result) -> Sequence[Any]:
    """SQLite would store NaN as NULL, so it goes in as text, which PostgreSQL reads as its own NaN."""
    row = astuple(result)
    for figure in _figures(row):
        if figure != figure:
            return ["NaN" if value != value else value for value in row]
    return row


def _from_row(row: Sequence[Any]) -> Result:
    if "NaN" in _figures(row):
        row = [math.nan if value == "NaN" and at in _FIGURES else value for at, value in enumerate(row)]
    return Result(*row)


def _is_named(suite: Suite) -> ColumnElement[bool]:
    return and_(suites.c.module == suite.module, suites.c.name == suite.name, suites.c.tag == suite.tag)


def _is(suite: Suite) -> ColumnElement[bool]:
    return and_(_is_named(suite), suites.c.digest == suite.digest)


def _starts_with(column: ColumnElement[str], prefixes: Sequence[str]) -> ColumnElement[bool]:
    """A range, which an index can serve, where LIKE would read the prefix as a pattern. Ids are hex."""
    if not prefixes:
        return true()
    whole = [prefix for prefix in prefixes if len(prefix) >= 16]
    ranges = [and_(column >= prefix, column < prefix + "g") for prefix in prefixes if len(prefix) < 16]
    return or_(column.in_(whole) if whole else false(), *ranges)


def _matches(chosen: Filter) -> ColumnElement[bool]:
    c = results.c
    terms = [_starts_with(c.vector_id, chosen.vector_ids)]
    among = [
        (c.module, chosen.modules),
        (c.suite, chosen.suites),
        (c.run_id, chosen.run_ids),
        (c.status, chosen.statuses),
        (c.kind, chosen.kinds),
    ]
    terms += [column.in_(values) for column, values in among if values]
    equal = [(c.data_seed, chosen.data_seed), (c.tag, chosen.tag), (c.backend, chosen.backend)]
    terms += [column == value for column, value in equal if value is not None]
    if chosen.latest:
        terms.append(c.latest == true())
    for bound in chosen.thresholds:
        # Both databases sort NaN above infinity.
        terms += [_COMPARE[bound.op](c[bound.metric], bound.value), c[bound.metric] <= math.inf]
    return and_(*terms)
