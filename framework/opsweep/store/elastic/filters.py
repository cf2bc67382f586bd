"""A `Filter` as a query."""

import math
from collections.abc import Iterable, Sequence

from opsweep.model.records import NO_RUN
from opsweep.store.base import ID_LENGTH, Filter
from opsweep.store.elastic.cluster import Json
from opsweep.store.elastic.documents import finite
from opsweep.store.intake import pages

_MOST_TERMS = 65_536
_RANGES = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
OURS: Json = {"exists": {"field": "opsweep.run_id"}}


def all_of(*queries: Json) -> Json:
    return {"bool": {"filter": list(queries)}}


def any_of(*queries: Json) -> Json:
    return {"bool": {"should": list(queries), "minimum_should_match": 1}}


def none_of(*queries: Json) -> Json:
    return {"bool": {"must_not": list(queries)}}


def equal(name: str, value: object) -> Json:
    return {"term": {f"opsweep.{name}": value}}


def among(name: str, values: Iterable[str]) -> Json:
    return any_of(*({"terms": {f"opsweep.{name}": part}} for part in pages(values, _MOST_TERMS)))


def starts_with(name: str, prefixes: Sequence[str]) -> Json:
    whole = [each for each in prefixes if len(each) >= ID_LENGTH]
    short = [{"prefix": {f"opsweep.{name}": each}} for each in prefixes if len(each) < ID_LENGTH]
    return any_of(*short, *([among(name, whole)] if whole else []))


IN_A_RUN = none_of(equal("run_id", NO_RUN))


def of_results(chosen: Filter) -> Json:
    lists = {
        "module": chosen.modules,
        "suite": chosen.suites,
        "run_id": chosen.run_ids,
        "status": chosen.statuses,
        "kind": chosen.kinds,
    }
    single = {"data_seed": chosen.data_seed, "tag": chosen.tag, "backend": chosen.backend}
    terms = [equal("latest", True) if chosen.latest else OURS]
    terms += [among(name, values) for name, values in lists.items() if values]
    terms += [equal(name, value) for name, value in single.items() if value is not None]
    if not chosen.run_ids:
        terms.append(IN_A_RUN)
    if chosen.skip_runs:
        terms.append(none_of(among("run_id", chosen.skip_runs)))
    if chosen.vector_ids:
        terms.append(starts_with("vector_id", chosen.vector_ids))
    for bound in chosen.thresholds:
        within = {"range": {f"opsweep.{bound.metric}": {_RANGES[bound.op]: finite(bound.value)}}}
        nothing = math.isnan(bound.value) or (bound.op, bound.value) in ((">", math.inf), ("<", -math.inf))
        terms.append({"match_none": {}} if nothing else within)
    return all_of(*terms)
