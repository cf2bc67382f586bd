"""The SQL stores' tables: their versions, and databases that aren't what they should be."""

import math
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import inspect, text
from store.samples import SQL_KINDS, connect, contents, fill, result, total

from opsweep.errors import InputError
from opsweep.model import Result
from opsweep.store import open_store
from opsweep.store.sql import schema

each_sql_store = pytest.mark.parametrize("kind", SQL_KINDS)


def layout(url):
    with connect(url) as connection:
        look = inspect(connection)
        views = {name: look.get_view_definition(name).split() for name in look.get_view_names()}
        return views, {
            name: (
                [each | {"type": repr(each["type"])} for each in look.get_columns(name)],
                look.get_pk_constraint(name),
                look.get_indexes(name),
            )
            for name in look.get_table_names()
        }


def make_at(url, revision):
    statements = Path(__file__).with_name("revisions").joinpath(f"{revision}.sql").read_text("utf-8")
    with connect(url) as connection:
        schema.migrate(connection, revision)
        for statement in statements.split(";")[:-1]:
            connection.execute(text(statement.replace('":', '"\\:')), {"infinity": math.inf})


@pytest.fixture
def expected(tmp_path):
    with open_store(tmp_path / "expected.db", create=True) as store:
        fill(store)
        return contents(store)


def test_every_migration_is_listed():
    files = sorted(schema._MIGRATIONS.glob("versions/*.py"))
    assert tuple(file.name.partition("_")[0] for file in files) == schema.REVISIONS


@each_sql_store
def test_the_migrations_make_the_same_tables_as_a_new_store_has(new_url, kind):
    migrated, new = new_url(kind, "a"), new_url(kind, "b")
    with connect(migrated) as connection:
        schema.migrate(connection)
    open_store(new, create=True).close()
    assert layout(migrated) == layout(new)
    assert layout(new)[1].keys() > schema.metadata.tables.keys()


@each_sql_store
def test_a_database_of_the_first_version_opens_whole(url, expected):
    make_at(url, "0001")
    with open_store(url) as store:
        assert contents(store) == expected
        store.append([result(9)])
        assert total(store) == 4


@each_sql_store
def test_an_upgrade_happens_on_opening_and_wholly_or_not_at_all(url, expected, tmp_path, monkeypatch):
    make_at(url, "0001")
    last = schema.REVISIONS[-1]
    before = layout(url)
    monkeypatch.setattr(schema, "_MIGRATIONS", shutil.copytree(schema._MIGRATIONS, tmp_path / "migrations"))
    monkeypatch.setattr(schema, "REVISIONS", (*schema.REVISIONS, "next"))
    script = schema._MIGRATIONS / "versions/next.py"
    step = f"from alembic import op\nrevision, down_revision = 'next', '{last}'\ndef upgrade():\n"
    step += "    op.execute('ALTER TABLE runs ADD COLUMN note TEXT')\n"
    script.write_text(step + "    raise KeyboardInterrupt\n")
    with pytest.raises(KeyboardInterrupt):
        open_store(url)
    assert layout(url) == before
    script.write_text(step)
    with open_store(url) as store:
        assert contents(store) == expected
    assert layout(url)[1]["runs"][0][-1]["name"] == "note"


@each_sql_store
def test_the_results_view_has_a_column_for_each_field(url):
    with open_store(url, create=True) as store:
        fill(store)
    with connect(url) as connection:
        found = connection.execute(text("SELECT * FROM results WHERE latest AND pcc < 0.9")).mappings().one()
    assert set(found) == {*Result.__struct_fields__, "latest"}
    assert (found["run_id"], found["status"], found["data_seed"]) == ("r2", "PASS", 1)


@each_sql_store
def test_a_newer_database_is_refused(url):
    open_store(url, create=True).close()
    with connect(url) as connection:
        connection.execute(text("UPDATE opsweep_version SET version_num = '9999'"))
    with pytest.raises(InputError, match=r"made by a newer opsweep \(schema 9999"):
        open_store(url, create=True)


@each_sql_store
def test_another_programs_database_is_left_alone(url):
    with connect(url) as connection:
        connection.execute(text("CREATE TABLE invoices (id INTEGER)"))
    before = layout(url)
    with pytest.raises(InputError, match="not an opsweep store: it has another program's table 'invoices'"):
        open_store(url, create=True)
    assert layout(url) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"status,pcc\n" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + b"\xff" * (len(data) - 8192),
    ],
    ids=["text", "truncated", "overwritten"],
)
def test_a_corrupt_file_gets_a_line_and_stays_as_it_is(project, damage):
    file = project.root / "a.db"
    with open_store(file, create=True) as store:
        fill(store)
    file.write_bytes(damaged := damage(file.read_bytes()))
    assert re.fullmatch(r"error: a.db is corrupt.*\n", project.error("query", "--store", "a.db"))
    assert file.read_bytes() == damaged


def test_a_reader_does_not_wait_for_a_writer(tmp_path):
    with open_store(tmp_path / "a.db", create=True) as store:
        fill(store)
    with closing(sqlite3.connect(tmp_path / "a.db")) as writer:
        writer.execute("DELETE FROM result_rows")
        with open_store(tmp_path / "a.db", create=True) as store:
            assert total(store) == 3
