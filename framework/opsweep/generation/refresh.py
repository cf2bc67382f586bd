"""Bringing a store's suites up to date with their modules."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from opsweep.backends import DEFAULT_BACKEND, BackendOptions, backend_names, get_backend
from opsweep.errors import InfrastructureError, InputError, OpsweepError
from opsweep.generation.departures import retire_departed
from opsweep.generation.expansion import SLOW_IMPORTS, Expansion, ModuleInfo, expand_module
from opsweep.generation.thinning import Thinning
from opsweep.isolation import Template, call_each, cpu_count
from opsweep.model import Problem, Selection, Suite
from opsweep.modules import NotASweep, SweepFolder
from opsweep.modules.sources import imported_names
from opsweep.settings import settings
from opsweep.store import Store

EXPANSION_TIMEOUT = 900.0
_STATED_BACKEND = re.compile(rb"""^backend\b[^=\n]*=\s*["']([\w.-]+)["']""", re.MULTILINE)
_Expanded = Iterator[tuple[ModuleInfo, list[Expansion]]]


@dataclass(frozen=True)
class Generated:
    suite: Suite
    product_size: int
    change: Literal["new", "changed", "unchanged"]
    warning: str = ""


class DeviceChoice(NamedTuple):
    """`--backend` and `--device`. A module may look at its devices, or open one, as it is imported."""

    backend: str | None = None
    device: str | None = None

    def environment(self, folder: SweepFolder, name: str) -> dict[str, str]:
        if not self.device:
            return {}
        try:
            stated = _STATED_BACKEND.search(folder.file(name).read_bytes())
            backend = backend_for(self.backend, stated[1].decode() if stated else None, folder)
            return get_backend(backend, BackendOptions(self.device)).environment()
        except (InputError, OSError):  # the child reports it, or the pool
            return {}


def backend_for(asked: str | None, modules_own: str | None, folder: SweepFolder) -> str:
    return asked or modules_own or settings().backend or folder.checkout.backend or DEFAULT_BACKEND


@dataclass
class Generation:
    modules: dict[str, ModuleInfo] = field(default_factory=dict)
    suites: list[Generated] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    """One for each module or suite that is broken. The others are generated all the same."""


def generate(
    store: Store | None,
    folder: SweepFolder,
    selection: Selection,
    template: Template,
    thinning: Thinning | None = None,
    *,
    dry_run: bool = False,
    on_suite: Callable[[Expansion], None] | None = None,
    choice: DeviceChoice | None = None,
) -> Generation:
    """Expand the selected suites, and store those that are new or have changed.

    A `thinning` of None keeps the one that each suite was last generated with.
    """
    tag = selection.tag or settings().tag
    stored = store.suites() if store else []
    current = {(each.module, each.name): each for each in stored if each.tag == tag and not each.archived}
    kept: dict[str, dict[str, Thinning]] = {}
    for (module, name), suite in current.items():
        kept.setdefault(module, {})[name] = Thinning.parse(suite.thinning)
    names = selection.pick_modules(folder.names(), f"in {folder.path}")
    calls = [
        (folder, name, selection.suites, kept.get(name, {}) if thinning is None else thinning, tag)
        for name in names
    ]
    done = Generation()
    for info, expansions in _expand(template, folder, calls, selection.modules, done, choice):
        for expansion in expansions:
            suite = expansion.suite
            before = current.get((suite.module, suite.name))
            unchanged = before is not None and before.digest == suite.digest
            if store and not dry_run and not unchanged:
                store.put_suite(suite, expansion.vectors())
            if on_suite:
                on_suite(expansion)
            change: Literal["new", "changed"] = "changed" if before else "new"
            done.suites.append(
                Generated(
                    suite, expansion.product_size, "unchanged" if unchanged else change, expansion.warning
                )
            )
        if store and not dry_run:
            for dropped in kept.get(info.name, {}).keys() - set(info.suites):
                store.archive(current[info.name, dropped])
    if store and not dry_run:
        seen = {(each.suite.module, each.suite.name) for each in done.suites}
        for each in stored:
            if each.module in done.modules and each.name not in done.modules[each.module].suites:
                seen.add((each.module, each.name))
        retire_departed(store, folder, tag, seen)
    if not done.errors:
        if not done.modules:
            raise InputError(f"no sweep module is selected in {folder.path}")
        selection.check_suites(name for info in done.modules.values() for name in info.suites)
    return done


def describe_modules(
    folder: SweepFolder,
    names: Iterable[str],
    template: Template,
    *,
    only_sweeps: bool = True,
    choice: DeviceChoice | None = None,
) -> Generation:
    """Import the modules, without expanding anything. With `only_sweeps`, any other file is an error."""
    done, names = Generation(), list(names)
    list(
        _expand(
            template,
            folder,
            [(folder, name, None, {}, "") for name in names],
            names if only_sweeps else (),
            done,
            choice,
        )
    )
    return done


def _expand(
    template: Template,
    folder: SweepFolder,
    calls: list[tuple],
    named: Sequence[str],
    done: Generation,
    choice: DeviceChoice | None,
) -> _Expanded:
    """Each module is imported in a fresh child, so that none can disturb another, or the controller."""
    template.prefer(folder.checkout.paths)
    template.preload(folder.checkout.preload)

    def announced() -> Iterator[tuple]:
        for arguments in calls:
            template.preload(_evident_imports(folder, arguments[1]))
            yield *arguments, choice.environment(folder, arguments[1]) if choice else {}

    answers = call_each(template, expand_module, announced(), cpu_count(), EXPANSION_TIMEOUT)
    for answer, (_, name, *_) in zip(answers, calls, strict=True):
        if isinstance(answer, InfrastructureError):
            raise answer
        if isinstance(answer, OpsweepError):
            if name in named or not isinstance(answer, NotASweep):
                done.errors.append(Problem(str(answer), name))
            continue
        info, expansions = answer
        template.preload(library for library in info.preload if library in SLOW_IMPORTS)
        preload = dict.fromkeys((*_evident_imports(folder, name), *info.preload))
        done.modules[name] = info = replace(info, preload=tuple(preload))
        done.errors += [each for each in expansions if isinstance(each, Problem)]
        yield info, [each for each in expansions if isinstance(each, Expansion)]


def _evident_imports(folder: SweepFolder, name: str) -> list[str]:
    """What the module's source imports. The child would tell, but only after paying for it once more."""
    try:
        imported = imported_names(folder.file(name).read_bytes())
    except (InputError, OSError):  # the child reports it
        return []
    others = imported - {*SLOW_IMPORTS, *sys.stdlib_module_names, "opsweep"}
    found = [library for library in SLOW_IMPORTS if library in imported]
    return found + sorted(others & _backend_libraries()) if others else found


@cache
def _backend_libraries() -> set[str]:
    """This imports every backend, so it waits for a module that might need one."""
    libraries: set[str] = set()
    for name in backend_names():
        with suppress(ImportError):  # an error only where that backend is chosen
            libraries.update(get_backend(name).libraries)
    return libraries
