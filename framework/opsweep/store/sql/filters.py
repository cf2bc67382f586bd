"""A `Filter` as SQL."""

import math
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Select, and_, exists, false, func, or_, select, true

from opsweep.model.records import NO_RUN
from opsweep.store.base import COMPARISONS, ID_LENGTH, Filter
from opsweep.store.sql.database import Database
from opsweep.store.sql.schema import groups, rows

_other = rows.alias("other")
has_rows = exists().where(_other.c.group_key == groups.c.key)
has_latest = has_rows.where(_other.c.latest == true())
has_superseded = has_rows.where(_other.c.latest == false())


def prefix_terms(
    database: Database, column: ColumnElement[str], prefixes: Sequence[str]
) -> list[ColumnElement[bool]]:
    """Alternatives that an index can serve, where LIKE would read a prefix as a pattern."""
    whole = [prefix for prefix in prefixes if len(prefix) >= ID_LENGTH]
    ranges = [and_(column >= each, column < each + "\x7f") for each in prefixes if len(each) < ID_LENGTH]
    return [database.among(column, whole), *ranges] if whole else ranges


def of_groups(chosen: Filter) -> ColumnElement[bool]:
    c = groups.c
    among = [
        (c.module, chosen.modules),
        (c.suite, chosen.suites),
        (c.run_id, chosen.run_ids),
        (c.status, chosen.statuses),
        (c.kind, chosen.kinds),
    ]
    terms: list[ColumnElement[bool]] = [column.in_(values) for column, values in among if values]
    equal = [(c.tag, chosen.tag), (c.backend, chosen.backend)]
    terms += [column == value for column, value in equal if value is not None]
    if not chosen.run_ids:
        terms.append(c.run_id != NO_RUN)
    if chosen.skip_runs:
        terms.append(c.run_id.not_in(chosen.skip_runs))
    if chosen.latest:
        terms.append(has_latest)
    return and_(*terms)


def of_rows(database: Database, chosen: Filter) -> ColumnElement[bool]:
    c = rows.c
    wanted = select(groups.c.key, groups.c.run_id).where(of_groups(chosen)).cte("wanted")
    terms: list[ColumnElement[bool]]
    if chosen.vector_ids:
        # A look-up in each run's part of the identity index. The sum keeps SQLite off the other index.
        in_a_run = c.run_id.in_(select(wanted.c.run_id))
        ids = prefix_terms(database, c.vector_id, chosen.vector_ids)
        terms = [or_(*(in_a_run & each for each in ids)), (c.group_key + 0).in_(select(wanted.c.key))]
    else:
        terms = [c.group_key.in_(select(wanted.c.key))]
    return and_(*terms, _within_a_group(chosen))


def _within_a_group(chosen: Filter) -> ColumnElement[bool]:
    c = rows.c
    terms: list[ColumnElement[bool]] = [true()]
    if chosen.data_seed is not None:
        terms.append(c.data_seed == chosen.data_seed)
    if chosen.latest:
        terms.append(c.latest == true())
    for bound in chosen.thresholds:
        # Both databases sort NaN above infinity.
        terms += [COMPARISONS[bound.op](c[bound.metric], bound.value), c[bound.metric] <= math.inf]
    return and_(*terms)


def sizes(database: Database, chosen: Filter, columns: Sequence[ColumnElement]) -> Select:
    """These columns of each group, and then how many of its results match, which may be none."""
    if chosen.vector_ids:
        found = select(rows.c.group_key, func.count().label("size")).where(of_rows(database, chosen))
        counted = found.group_by(rows.c.group_key).subquery()
        return select(*columns, counted.c.size).join(counted, counted.c.group_key == groups.c.key)
    # Counting a stretch of the index for each group is several times faster than GROUP BY.
    size = select(func.count()).where(rows.c.group_key == groups.c.key, _within_a_group(chosen))
    return select(*columns, size.scalar_subquery()).where(of_groups(chosen))
