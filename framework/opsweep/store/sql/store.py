"""The store on any SQL `Database`."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple
from sqlalchemy import ColumnElement, Connection, and_, or_, select

from opsweep.model import FAILURES, Failure, Result, Run, Suite, Vector
from opsweep.model.records import NO_RUN
from opsweep.store.base import FIGURES, Count, Filter, NoStore, Store, as_counts
from opsweep.store.intake import admitted, failure_text, joined, pages, storable, storable_run
from opsweep.store.sql import filters, latest, schema
from opsweep.store.sql.database import Database
from opsweep.store.sql.schema import Group, groups, rows, runs, suites, vectors
from opsweep.store.upgrade import read_run

_PAGE = 10_000
_FIELDS = Result.__struct_fields__
_ROW_FIELDS = [name for name in _FIELDS if name not in Group._fields]
_JSON_OF_A_RUN = (
    "versions",
    "request",
    "fingerprints",
    "commits",
    "commit_order",
    "errors",
    "edits",
    "sources",
    "libraries",
)
_group_of = attrgetter(*Group._fields)
_group_columns = [groups.c[name] for name in Group._fields]
_read_failure = msgspec.json.Decoder(Failure, strict=False).decode
_FAILS = f"SELECT status IN {FAILURES} FROM {groups.name} AS g"
_RANK = f"(({_FAILS} WHERE g.key = {{0}}.group_key), {{0}}.time)"
_KEEP_THE_HIGHER = (
    "(run_id, vector_id, repeat) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in ["group_key", "latest", *_ROW_FIELDS])
    + f" WHERE {_RANK.format('excluded')} > {_RANK.format(rows.name)}"
)


class SqlStore(Store):
    def __init__(self, database: Database, create: bool) -> None:
        self._database, self.url = database, database.url
        self._reading, self._writing = database.reading, database.writing
        try:
            with self._reading() as connection:
                found = schema.revision(connection, self.url)
            if found is None and not create:
                raise NoStore(self.url)
            if found != schema.REVISIONS[-1]:
                database.prepare()
                with self._writing(None) as connection:
                    # Another process may have got here first.
                    if (found := schema.revision(connection, self.url)) is None:
                        schema.create(connection)
                    elif found != schema.REVISIONS[-1]:
                        schema.migrate(connection)
                        if found == "0001":
                            latest.after_upgrading(database, connection)
        except BaseException:
            self.close()
            raise

    def put_suite(self, suite: Suite, vectors: Iterable[Vector]) -> None:
        fields, insert = asdict(suite), self._database.insert
        with self._writing([suite.module]) as connection:
            find = select(suites.c.key, suites.c.complete).where(_is(suite))
            if not connection.execute(find).all():
                connection.execute(suites.insert().values(**fields, complete=False))
            key, complete = connection.execute(find).one()
        # Whoever writes the same version, at the same time or after a kill, writes the same rows.
        for number, page in enumerate(pages(() if complete else vectors, _PAGE)):
            reasons = [each.invalid for each in page]
            cleaned = {reason: reason and storable(reason) for reason in set(reasons)}
            columns: dict[str, Sequence[Any]] = {
                "suite_key": [key] * len(page),
                "position": list(range(number * _PAGE, number * _PAGE + len(page))),
                "id": [each.id for each in page],
                "params": [each.params for each in page],
                "invalid": list(map(cleaned.__getitem__, reasons)),
            }
            with self._writing([suite.module]) as connection:
                insert(connection, schema.vectors, columns)
        with self._writing([suite.module]) as connection:
            if not suite.archived:
                connection.execute(suites.update().where(_is_named(suite)).values(archived=True))
            connection.execute(suites.update().where(suites.c.key == key).values(**fields, complete=True))

    def suites(self) -> list[Suite]:
        query = select(*(suites.c[name] for name in Suite.__struct_fields__)).where(suites.c.complete)
        with self._reading() as connection:
            return [Suite(*row) for row in connection.execute(query.order_by(suites.c.created, suites.c.key))]

    def vectors(self, suite: Suite, prefixes: Sequence[str] = ()) -> Iterator[Vector]:
        c = vectors.c
        key = select(suites.c.key).where(_is(suite), suites.c.complete).scalar_subquery()
        query = select(c.position, c.id, c.params, c.invalid).where(c.suite_key == key)
        if prefixes:
            query = query.where(or_(*filters.prefix_terms(self._database, c.id, prefixes)))
        after, module, name = -1, suite.module, suite.name
        # In pages, as a reader that stayed open for a whole run would keep the log from being recycled.
        while True:
            with self._reading() as connection:
                page = connection.execute(
                    query.where(c.position > after).order_by(c.position).limit(_PAGE)
                ).all()
            for _, vector_id, params, invalid in page:
                yield Vector(vector_id, module, name, params, invalid)
            if len(page) < _PAGE:
                return
            after = page[-1].position

    def put_run(self, run: Run) -> None:
        with self._writing([run.id]) as connection:
            _put_run(connection, run)

    def join_run(self, run: Run) -> Run:
        with self._writing([run.id]) as connection:
            stored = _runs(connection, runs.c.id == run.id)
            _put_run(connection, run := joined(next(iter(stored), None), run))
        return run

    def runs(self) -> list[Run]:
        with self._reading() as connection:
            return _runs(connection)

    def remove_run(self, run_id: str) -> None:
        with self._reading() as connection:
            doomed = connection.execute(select(groups).where(groups.c.run_id == run_id)).all()
        for group in doomed:
            members = select(rows.c.key).where(rows.c.group_key == group.key)
            on_page = rows.c.key.in_(members.order_by(rows.c.latest, rows.c.key).limit(_PAGE))
            removed = _PAGE
            # In short transactions, so that runs which are writing get their turn.
            while removed == _PAGE:
                with self._writing([group.module]) as connection:
                    ids = connection.scalars(select(rows.c.vector_id).where(on_page, rows.c.latest)).all()
                    removed = connection.execute(rows.delete().where(on_page)).rowcount
                    if ids:
                        latest.afresh(self._database, connection, {group.module}, ids)
                    _drop_empty_groups(connection, groups.c.key == group.key)
        with self._writing([run_id]) as connection:
            connection.execute(runs.delete().where(runs.c.id == run_id))

    def append(self, results: Sequence[Result]) -> None:
        if not (results := admitted(results)):
            return
        table = dict(zip(_FIELDS, zip(*map(astuple, results), strict=True), strict=True))
        members = list(map(_group_of, results))
        wanted = list(map(Group._make, dict.fromkeys(members)))
        columns: dict[str, Sequence[Any]] = {name: table[name] for name in ["run_id", *_ROW_FIELDS]}
        columns["latest"] = [run_id != NO_RUN for run_id in table["run_id"]]
        columns["failure"] = [each and failure_text(each) for each in table["failure"]]
        database, modules, ids = self._database, {group.module for group in wanted}, table["vector_id"]
        with self._writing(modules) as connection:
            keys = _group_keys(connection, wanted, max(table["time"]))
            columns["group_key"] = list(map(keys.__getitem__, members))
            all_new = database.insert(connection, rows, columns) == len(results)
            if all_new or not database.insert(connection, rows, columns, _KEEP_THE_HIGHER):
                latest.after_adding(database, connection, wanted, ids, min(table["time"]))
            else:
                latest.afresh(database, connection, modules, ids)
            if not all_new:
                _drop_empty_groups(connection, groups.c.key.in_(keys.values()))

    def stored_results(self, chosen: Filter, limit: int | None) -> Iterator[Result]:
        # The keys are chosen and sorted first, so that no sort ever holds whole rows.
        keys = select(rows.c.key).where(filters.of_rows(self._database, chosen))
        keys = keys if limit is None else keys.order_by(rows.c.key).limit(limit)
        query = select(rows.c.group_key, *(rows.c[name] for name in _ROW_FIELDS)).where(rows.c.key.in_(keys))
        known: dict[int, tuple] = {}
        with self._database.snapshot() as connection:
            found = connection.execute(
                query.order_by(rows.c.key), execution_options={"stream_results": limit is None}
            )
            while page := found.fetchmany(2000):
                members, *values = zip(*page, strict=True)
                if missing := set(members) - known.keys():
                    described = select(groups.c.key, *_group_columns).where(groups.c.key.in_(missing))
                    known |= {row[0]: row[1:] for row in connection.execute(described)}
                table: dict[str, Iterable[Any]] = dict(zip(_ROW_FIELDS, values, strict=True))
                table |= zip(Group._fields, zip(*map(known.__getitem__, members), strict=True), strict=True)
                for name in FIGURES:
                    if "NaN" in table[name]:
                        table[name] = [each and float(each) for each in table[name]]
                table["failure"] = [each and _read_failure(each) for each in table["failure"]]
                yield from map(Result, *(table[name] for name in _FIELDS))

    def stored_counts(self, chosen: Filter) -> list[Count]:
        query = filters.sizes(self._database, chosen, [groups.c[name] for name in Count._fields[:-1]])
        totals: Counter[tuple] = Counter()
        with self._database.snapshot() as connection:
            for row in connection.execute(query):
                totals[row[:-1]] += row[-1]
        return as_counts(+totals)

    def names(self) -> set[tuple[str, str, str, str]]:
        query = select(groups.c.module, groups.c.suite, groups.c.tag, groups.c.backend).distinct()
        with self._reading() as connection:
            return set(map(tuple, connection.execute(query.where(groups.c.run_id != NO_RUN))))

    def holders(self) -> set[tuple[str, str, str]]:
        query = select(groups.c.run_id, groups.c.module, groups.c.suite).where(filters.has_latest).distinct()
        with self._reading() as connection:
            return set(map(tuple, connection.execute(query)))

    def retire(self, run_id: str, module: str, vector_ids: Collection[str]) -> None:
        for page in pages(vector_ids, _PAGE):
            with self._writing([module]) as connection:
                latest.retire(self._database, connection, run_id, page)

    def close(self) -> None:
        self._database.engine.dispose()


def _put_run(connection: Connection, run: Run) -> None:
    fields = asdict(storable_run(run))
    fields |= {name: json.dumps(fields[name], default=asdict) for name in _JSON_OF_A_RUN}
    connection.execute(runs.delete().where(runs.c.id == run.id))
    connection.execute(runs.insert().values(fields))


def _runs(connection: Connection, *conditions: ColumnElement[bool]) -> list[Run]:
    found = connection.execute(select(runs).where(*conditions).order_by(runs.c.started, runs.c.id)).mappings()
    records = ({name: row[name] for name in Run.__struct_fields__} for row in found)
    return [read_run(each | {name: json.loads(each[name]) for name in _JSON_OF_A_RUN}) for each in records]


def _group_keys(connection: Connection, wanted: list[Group], until: float) -> dict[tuple, int]:
    """The keys of these groups, made where they are missing, and of the others of their runs and modules."""
    run_ids, modules = {each.run_id for each in wanted}, {each.module for each in wanted}
    near = groups.c.run_id.in_(run_ids) & groups.c.module.in_(modules)
    find = select(groups.c.key, *_group_columns).where(near)
    keys = {row[1:]: row.key for row in connection.execute(find)}
    if missing := [each._asdict() | {"until": until} for each in wanted if each not in keys]:
        connection.execute(groups.insert(), missing)
        keys = {row[1:]: row.key for row in connection.execute(find)}
    connection.execute(groups.update().where(near, groups.c.until < until).values(until=until))
    return keys


def _drop_empty_groups(connection: Connection, among: ColumnElement[bool]) -> None:
    connection.execute(groups.delete().where(among, ~filters.has_rows))


def _is_named(suite: Suite) -> ColumnElement[bool]:
    return and_(suites.c.module == suite.module, suites.c.name == suite.name, suites.c.tag == suite.tag)


def _is(suite: Suite) -> ColumnElement[bool]:
    return and_(_is_named(suite), suites.c.digest == suite.digest)
