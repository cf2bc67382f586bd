"""Keeping the `latest` flag true to `opsweep.store.standing`."""

import json
from collections.abc import Collection

import msgspec
from sqlalchemy import ColumnElement, Connection, select, true

from opsweep.model import FAILURES, Run
from opsweep.model.records import NO_RUN, Library
from opsweep.store.intake import pages
from opsweep.store.sql.database import Database
from opsweep.store.sql.filters import has_latest, has_superseded
from opsweep.store.sql.schema import Group, groups, rows, runs
from opsweep.store.standing import Contender, wrongly_flagged

_PAGE = 2000
_CONTENDER = [rows.c[name] if name in rows.c else groups.c[name] for name in Contender._fields]


def after_adding(
    database: Database, connection: Connection, added: Collection[Group], ids: Collection[str], since: float
) -> None:
    """Results of these vectors, none older than `since`, have gone in as the latest or were there before."""
    if not (added := [each for each in added if each.run_id != NO_RUN]):
        return
    c = groups.c
    near = c.module.in_({each.module for each in added}) & c.suite.in_({each.suite for each in added})
    near &= c.tag.in_({each.tag for each in added}) & c.backend.in_({each.backend for each in added})
    ours = {each.run_id for each in added}
    contest = select(c.key, c.run_id, c.arch, c.status, c.until, has_superseded.label("beaten"))
    involved = has_latest | c.run_id.in_(ours) | (c.until >= since)
    found = connection.execute(contest.where(near, involved, c.run_id != NO_RUN)).all()
    rivals = [each for each in found if each.run_id not in ours]
    if not rivals and len(ours) == 1:
        return
    if len(ours) > 1 or any(each.until >= since for each in rivals):
        afresh(database, connection, {each.module for each in added}, ids)
        return
    run_ids = {each.run_id for each in found}
    contenders = rows.c.latest | rows.c.run_id.in_(ours)
    (_, _, arch), *others = {(each.tag, each.backend, each.arch) for each in added}
    if others:
        _judge(database, connection, run_ids, ids, contenders)
        return

    def of_groups(chosen: Collection) -> ColumnElement[bool]:
        within = (rows.c.group_key + 0).in_([each.key for each in chosen])
        return _of_vectors(database, {each.run_id for each in chosen}, ids) & within

    # The usual case, of one run that is newer than all others, needs comparing only where a failure stands.
    known = _runs(connection, run_ids)
    project = known[min(ours)].project
    losers = [each for each in rivals if each.arch in (arch, "") and known[each.run_id].is_of(project)]
    if others_than_failures := [each for each in losers if each.status not in FAILURES]:
        beaten = of_groups(others_than_failures) & rows.c.latest
        connection.execute(rows.update().where(beaten).values(latest=False))
    contested: set[str] = set()
    if failing := [each for each in rivals if each.status in FAILURES]:
        # Failures are mostly few, and reading them all is then faster than looking for each vector.
        stand = select(rows.c.vector_id).where(rows.c.latest == true())
        some = stand.where(rows.c.group_key.in_([each.key for each in failing])).limit(len(ids))
        if len(failed := connection.scalars(some).all()) == len(ids):
            failed = connection.scalars(stand.where(of_groups(failing))).all()
        contested = set(failed).intersection(ids)
    if hidden := [each for each in found if each.run_id in ours and each.beaten]:
        contested.update(
            connection.scalars(select(rows.c.vector_id).where(of_groups(hidden), ~rows.c.latest))
        )
    _judge(database, connection, run_ids, contested, contenders)


def afresh(
    database: Database, connection: Connection, modules: Collection[str], ids: Collection[str]
) -> None:
    """Results of these vectors came late or were removed, so those of any run may now be the latest."""
    run_ids = connection.scalars(select(groups.c.run_id).where(groups.c.module.in_(modules)))
    _judge(database, connection, set(run_ids) - {NO_RUN}, ids)


def after_upgrading(database: Database, connection: Connection) -> None:
    """In opsweep 0.1, any later result put a failure out of view."""
    failing = groups.c.status.in_(FAILURES) & (groups.c.run_id != NO_RUN)
    for module in connection.scalars(select(groups.c.module).where(failing).distinct()).all():
        keys = select(groups.c.key).where(failing, groups.c.module == module)
        hidden = select(rows.c.vector_id).where(rows.c.group_key.in_(keys), ~rows.c.latest)
        afresh(database, connection, [module], set(connection.scalars(hidden)))


def retire(database: Database, connection: Connection, run_id: str, ids: Collection[str]) -> None:
    connection.execute(rows.update().where(_of_vectors(database, [run_id], ids)).values(latest=False))


def _judge(
    database: Database,
    connection: Connection,
    run_ids: Collection[str],
    ids: Collection[str],
    *conditions: ColumnElement[bool],
) -> None:
    query = select(rows.c.key, *_CONTENDER).join(groups, groups.c.key == rows.c.group_key + 0)
    for page in pages(set(ids), _PAGE):
        found = connection.execute(query.where(_of_vectors(database, run_ids, page), *conditions))
        keys = {Contender._make(row[1:]): row[0] for row in found}
        wrong = wrongly_flagged(list(keys), _runs(connection, {each.run_id for each in keys}))
        for some in pages(map(keys.__getitem__, wrong), _PAGE):
            connection.execute(rows.update().where(rows.c.key.in_(some)).values(latest=~rows.c.latest))


def _runs(connection: Connection, ids: Collection[str]) -> dict[str, Run]:
    """With only the fields that the rule reads."""
    c = runs.c
    known = {name: Run(name, 0.0) for name in ids}
    query = select(c.id, c.project, c.commit, c.branch, c.libraries, c.commits, c.commit_order, c.edits)
    for name, project, commit, branch, libraries, *texts in connection.execute(query.where(c.id.in_(ids))):
        places = dict(zip(("commits", "commit_order", "edits"), map(json.loads, texts), strict=True))
        places["libraries"] = msgspec.convert(json.loads(libraries), dict[str, Library])
        known[name] = Run(name, 0.0, project=project, commit=commit, branch=branch, **places)
    return known


def _of_vectors(database: Database, run_ids: Collection[str], ids: Collection[str]) -> ColumnElement[bool]:
    return database.among(rows.c.run_id, run_ids) & database.among(rows.c.vector_id, ids)
