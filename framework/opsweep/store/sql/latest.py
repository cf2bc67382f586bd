"""Keeping the `latest` flag true to `Filter.latest`."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, case, func, select

from opsweep.model.records import NO_RUN
from opsweep.store.sql.database import Database
from opsweep.store.sql.filters import has_latest, has_superseded
from opsweep.store.sql.schema import Group, groups, rows


def _newest_run(*alike: ColumnElement[str]) -> ColumnElement[str]:
    return func.first_value(rows.c.run_id).over(
        partition_by=[rows.c.vector_id, groups.c.tag, groups.c.backend, *alike],
        order_by=[rows.c.time.desc(), rows.c.run_id.desc()],
    )


_WINNER = case((groups.c.arch == "", _newest_run()), else_=_newest_run(groups.c.arch))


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
    # Only a run that has latest results in these suites can lose any.
    contest = select(c.key, c.run_id, c.arch, c.until, has_superseded.label("beaten"))
    found = connection.execute(contest.where(near, has_latest | c.run_id.in_(ours))).all()
    rivals = [each for each in found if each.run_id not in ours]
    if not rivals and len(ours) == 1:
        return
    (_, _, _, arch), *others = {(each.run_id, each.tag, each.backend, each.arch) for each in added}
    if others or any(each.beaten if each.run_id in ours else each.until >= since for each in found):
        _judge(database, connection, {each.run_id for each in found}, ids)
    elif losers := [each for each in rivals if each.arch in (arch, "")]:
        # The usual case, of one run that is newer than all others, needs no comparing.
        beaten = _of_vectors(database, {each.run_id for each in losers}, ids)
        beaten &= (rows.c.group_key + 0).in_([each.key for each in losers]) & rows.c.latest
        connection.execute(rows.update().where(beaten).values(latest=False))


def afresh(
    database: Database, connection: Connection, modules: Collection[str], ids: Collection[str]
) -> None:
    """Results of these vectors were replaced or removed, so those of any run may now be the latest."""
    runs = connection.scalars(select(groups.c.run_id).where(groups.c.module.in_(modules)))
    _judge(database, connection, set(runs) - {NO_RUN}, ids)


def _judge(database: Database, connection: Connection, runs: Collection[str], ids: Collection[str]) -> None:
    judged = (
        select(rows.c.key, rows.c.latest, (rows.c.run_id == _WINNER).label("wins"))
        .join(groups, groups.c.key == rows.c.group_key + 0)
        .where(_of_vectors(database, runs, ids))
        .subquery()
    )
    wrong = select(judged.c.key).where(judged.c.latest != judged.c.wins)
    connection.execute(rows.update().where(rows.c.key.in_(wrong)).values(latest=~rows.c.latest))


def _of_vectors(database: Database, runs: Collection[str], ids: Collection[str]) -> ColumnElement[bool]:
    return database.among(rows.c.run_id, runs) & database.among(rows.c.vector_id, ids)
