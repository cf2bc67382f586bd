"""Finding runs and vectors by what a user types for them."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from opsweep.errors import InputError, unknown
from opsweep.model import Run, Selection, Suite, Vector
from opsweep.project import project_name
from opsweep.query.shrunk import shrunk_results
from opsweep.query.standpoint import up_to_here
from opsweep.settings import settings
from opsweep.store import Filter, Store
from opsweep.store.base import ID_LENGTH
from opsweep.values import Where


class NotFound(InputError):
    """The store has no such thing."""


def own_runs(runs: Sequence[Run], tag: str | None = None) -> list[Run]:
    """Those of this project under a tag, by default the configured one."""
    project, tag = project_name(), tag or settings().tag
    return [run for run in runs if run.tag == tag and run.is_of(project)]


def runs_before(runs: Iterable[Run], run: Run) -> list[Run]:
    """The earlier runs of its project and tag."""
    earlier = (each for each in runs if (each.started, each.id) < (run.started, run.id))
    return [each for each in earlier if each.tag == run.tag and each.is_of(run.project)]


def foreign_runs(runs: Sequence[Run]) -> tuple[str, ...]:
    """The ids of other projects' runs. To a project that has no run in it, a store shows all that it has."""
    projects = {run.project for run in runs} - {""}
    if len(projects) > 1 and (project := project_name()) in projects:
        return tuple(run.id for run in runs if not run.is_of(project))
    return ()


def find_run(store: Store, name: str, tag: str | None = None) -> Run:
    """The run with that id or unique prefix. `last` is the newest `up_to_here`, `last~1` the one before."""
    runs = store.runs()
    word, _, back = name.partition("~")
    if word == "last" and (back.isdecimal() or not back):
        if int(back or 0) >= len(ours := up_to_here(own := own_runs(runs, tag))):
            said = f"there is no run {name}: {store.url} has {len(ours)} run(s)"
            if others := [run for run in runs if run not in own]:
                said += f" of {_owner(project_name(), tag or settings().tag)}; "
                said += f"run {others[-1].id} is of {_owner(others[-1].project, others[-1].tag)}. "
                said += "Name a run, or choose with --tag or OPSWEEP_PROJECT"
            raise NotFound(said)
        return ours[-1 - int(back or 0)]
    found = [run for run in runs if run.id == name] or [run for run in runs if run.id.startswith(name)]
    check_prefixes([name], [run.id for run in found or runs], "run")
    return found[0]


def _owner(project: str, tag: str) -> str:
    return f"project {project!r} and tag {tag!r}" if project else f"tag {tag!r}"


def check_prefixes(prefixes: Sequence[str], ids: Collection[str], what: str = "vector id") -> None:
    """Raise unless each prefix picks exactly one of the ids."""
    known = set(ids)
    for prefix in set(prefixes) - known:
        found = sorted(each for each in known if each.startswith(prefix))
        if not found:
            raise NotFound(str(unknown(what, prefix, known)))
        if len(found) > 1:
            shown = [*found[:3], "..."] if len(found) > 3 else found
            raise InputError(f"{what} {prefix!r} is ambiguous: it begins {', '.join(shown)}")


def find_vectors(store: Store, selection: Selection) -> list[Vector]:
    """The vectors that the selection's ids name, whether a suite or only a result still holds them."""
    prefixes = selection.vector_ids
    found = {each.vector_id: each.vector for each in store.results(Filter(vector_ids=prefixes, latest=True))}
    found |= {key: each.vector for key, each in shrunk_results(store, prefixes).items()}
    if not all(len(prefix) >= ID_LENGTH and prefix in found for prefix in prefixes):
        if not all(any(each.startswith(prefix) for each in found) for prefix in prefixes):
            found |= {each.vector_id: each.vector for each in store.results(Filter(vector_ids=prefixes))}
        for suite in store.suites():
            if selection.has(suite.module, suite.name):
                found |= {each.id: each for each in store.vectors(suite, prefixes)}
    found = {key: each for key, each in found.items() if selection.has(each.module, each.suite)}
    # A slip in a long id usually leaves its start intact.
    near = (
        ()
        if found
        else store.results(Filter(vector_ids=tuple(each[:4] for each in prefixes), latest=True), 8)
    )
    check_prefixes(
        prefixes, found.keys() or {each.vector_id for each in near if not each.vector_id.startswith(prefixes)}
    )
    return list(found.values())


def stored_vectors(store: Store, selection: Selection) -> Iterator[tuple[Vector, Suite]]:
    """The selected vectors, each once a tag, with the newest version of a suite that holds it.

    Those that only archived versions hold come with `all`, or when asked for by id.
    """
    suites = store.suites()
    if selection.vector_ids:
        selection = replace(
            selection, vector_ids=tuple(each.id for each in find_vectors(store, selection)), all=True
        )
    else:
        modules = selection.pick_modules({suite.module for suite in suites}, f"in {store.url}")
        selection.check_suites(suite.name for suite in suites if suite.module in modules)
    versions: dict[tuple[str, str, str], list[Suite]] = {}
    for suite in sorted(suites, key=lambda each: (each.module, each.name, each.archived, -each.created)):
        wanted = selection.has(suite.module, suite.name) and selection.tag in (None, suite.tag)
        if wanted and (selection.all or not suite.archived):
            versions.setdefault((suite.module, suite.name, suite.tag), []).append(suite)
    where = Where(selection.where)
    for newest_first in versions.values():
        seen: set[str] = set()
        for suite in newest_first:
            for vector in store.vectors(suite, selection.vector_ids):
                if vector.id not in seen and (not where or where.matches(vector.params)):
                    yield vector, suite
                if len(newest_first) > 1:
                    seen.add(vector.id)
    where.check_names()
