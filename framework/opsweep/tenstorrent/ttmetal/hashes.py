"""Finding a store's vectors by tt-metal's `input_hash`."""

from collections.abc import Collection

from msgspec.structs import replace

from opsweep.model import Result, Selection, Vector
from opsweep.store import Filter, Store
from opsweep.store.base import ID_LENGTH
from opsweep.tenstorrent.ttmetal.serializer import input_hashes


def recorded_hash(result: Result) -> str:
    """The input_hash that an imported result came with, or else nothing."""
    return result.extra.partition('"input_hash":"')[2].partition('"')[0]


def find_in_suites(store: Store, selection: Selection, hashes: Collection[str]) -> dict[str, Vector]:
    """No suite stores these hashes, so they are worked out again from its vectors."""
    found: dict[str, Vector] = {}
    for suite in reversed(store.suites()):
        for vector in store.vectors(suite) if selection.has(suite.module, suite.name) else ():
            found |= {each: vector for each in input_hashes(vector) if each in hashes}
            if len(found) == len(hashes):
                return found
    return found


def with_our_ids(store: Store, selection: Selection) -> Selection:
    """The selection with each input_hash that the store knows replaced by its vector's id."""
    wanted = {each for each in selection.vector_ids if len(each) > ID_LENGTH}
    ids = {each: vector.id for each, vector in find_in_suites(store, selection, wanted).items()}
    modules = {module for module, suite, *_ in store.names() if selection.has(module, suite)}
    if modules and (wanted := wanted - ids.keys()):
        for result in store.results(Filter(modules=tuple(modules), latest=True)):
            if (found := recorded_hash(result)) in wanted:
                ids[found] = result.vector_id
    return replace(selection, vector_ids=tuple(ids.get(each, each) for each in selection.vector_ids))
