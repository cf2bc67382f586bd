"""From a module's axes to vectors.

`expand_module` runs the user's code, so it runs in a child. Its answer is compact and holds only text and
numbers, and the vectors are drawn from it one at a time.
"""

import math
import os
import re
import sys
import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import chain, product, repeat
from random import Random

from msgspec import Struct

from opsweep.backends import backend_names
from opsweep.errors import InputError, unknown
from opsweep.generation.thinning import Row, Thinning, sample_rows
from opsweep.model import Problem, Suite, Vector
from opsweep.modules import Axis, Sweep, SweepFolder, load_sweep
from opsweep.modules.axes import EmptyAxis
from opsweep.modules.sources import code_of
from opsweep.values import suite_hash
from opsweep.values.identity import ID_MASK

MAX_VECTORS = 50_000_000
SLOW_IMPORTS = (
    "numpy",
    "numpy.random",
    "torch",
    "numba",
    "pandas",
    "pytest",
    "loguru",
    "transformers",
)
"""Libraries that are worth importing once for all workers, and safe to import before a fork."""
_USES_NUMERICS = re.compile(rb"opsweep.*\b(compare|assert_close|quantize)\b", re.DOTALL)


class Expansion(Struct, frozen=True):
    suite: Suite
    product_size: int
    choices: list[dict[int, tuple[str, int]]]
    """For each axis, by index: what a value that is in use adds to `params` and to the id."""
    rows: list[Row] | None
    """None for the full product."""
    reasons: list[str | None]
    verdicts: "array[int] | None"
    """For each vector, an index into `reasons`. None if all are valid."""
    warning: str = ""

    def vectors(self) -> Iterator[Vector]:
        module, name = self.suite.module, self.suite.name
        base = suite_hash(module, name)
        reasons = repeat(None) if self.verdicts is None else map(self.reasons.__getitem__, self.verdicts)
        for texts, hashes, reason in zip(self._column(0), self._column(1), reasons, strict=False):
            yield Vector(
                f"{sum(hashes, base) & ID_MASK:016x}", module, name, f"{{{','.join(texts)}}}", reason
            )

    def _column(self, part: int) -> Iterable[Sequence]:
        if self.rows is None:
            return product(*([choice[part] for choice in axis.values()] for axis in self.choices))
        return (
            [axis[index][part] for axis, index in zip(self.choices, row, strict=True)] for row in self.rows
        )


class ModuleInfo(Struct, frozen=True):
    name: str
    backend: str | None
    declarative: bool
    has_fixture: bool
    preload: tuple[str, ...]
    """What its workers should start with."""
    suites: tuple[str, ...]
    packages: tuple[str, ...]
    """The paths of the project's own packages that it imports."""
    code: dict[str, list[str]]
    """By name, the files and folders of all that it imports."""


def expand_module(
    folder: SweepFolder,
    name: str,
    only: Sequence[str] | None,
    thinning: Thinning | dict[str, Thinning],
    tag: str,
    environment: dict[str, str] | None = None,
) -> tuple[ModuleInfo, list[Expansion | Problem]]:
    """Expand the suites in `only`; all of them if it is empty, none if it is None."""
    os.environ.update(environment or {})
    earlier = set(sys.modules)
    sweep = load_sweep(folder, name)
    loaded = sys.modules.keys() - earlier
    if sweep.backend and sweep.backend not in backend_names():
        raise unknown("backend", sweep.backend, backend_names())
    preload = [library for library in SLOW_IMPORTS if library in sys.modules]
    if sweep.declarative:
        preload.append("opsweep.trial:warm_up")
    elif _USES_NUMERICS.search(folder.file(name).read_bytes()):
        preload.append("opsweep.comparison:warm_up")
    has_fixture = hasattr(sweep.module, "mesh_device_fixture")
    code = code_of(folder, folder.file(name), loaded)
    roots = {*folder.checkout.paths, str(folder.path.parent)}
    packages = tuple(path for paths in code.values() for path in paths if os.path.dirname(path) in roots)
    info = ModuleInfo(
        name,
        sweep.backend,
        sweep.declarative,
        has_fixture,
        tuple(preload),
        tuple(sweep.suites),
        packages,
        code,
    )
    expansions: list[Expansion | Problem] = []
    for suite in sweep.suites:
        if only is not None and (not only or suite in only):
            chosen = thinning.get(suite, Thinning()) if isinstance(thinning, dict) else thinning
            try:
                expansions.append(expand_suite(sweep, suite, chosen, tag))
            except InputError as error:
                if isinstance(error, EmptyAxis) and folder.checkout.may_be_empty:
                    empty = Suite(name, suite, tag, "empty", 0, 0, str(chosen), time.time())
                    expansions.append(Expansion(empty, 0, [], [], [None], None, f"no vectors, as {error}"))
                else:
                    expansions.append(Problem(str(error), name, suite))
    return info, expansions


def expand_suite(sweep: Sweep, name: str, thinning: Thinning, tag: str) -> Expansion:
    axes = sweep.suites[name]
    if isinstance(axes, InputError):
        raise axes
    if sweep.declarative:
        _check_declarative(sweep, axes)
    size = math.prod(len(axis.values) for axis in axes)
    if min(size, thinning.sample or size) > MAX_VECTORS and not thinning.strength:
        raise InputError(
            f"{size:,} vectors are over the limit of {MAX_VECTORS:,}; use --sample N or --pairwise"
        )
    rows, warning = None, ""
    reasons: dict[str | None, int] = {None: 0}
    verdicts = None
    if thinning.strength or (thinning.sample or size) < size:
        rows, warning = _thin(sweep, name, axes, thinning)
    elif hasattr(sweep.module, "invalidate_vector"):
        items = product(*([axis.items(index) for index in range(len(axis.values))] for axis in axes))
        found = map(sweep.why_invalid, repeat(name), map(chain.from_iterable, items))
        verdicts = array("I", (reasons.setdefault(reason, len(reasons)) for reason in found))
    choices = [
        {
            index: axis.choice(index)
            for index in (range(len(axis.values)) if rows is None else {r[at] for r in rows})
        }
        for at, axis in enumerate(axes)
    ]
    invalid = 0 if verdicts is None else len(verdicts) - verdicts.count(0)
    digest = blake2b(digest_size=12)
    digest.update(
        ascii([str(thinning), rows, list(reasons), [sorted(axis.items()) for axis in choices]]).encode()
    )
    digest.update(verdicts if invalid and verdicts else b"")
    kept = size if rows is None else len(rows)
    suite = Suite(sweep.name, name, tag, digest.hexdigest(), kept, invalid, str(thinning), time.time())
    return Expansion(suite, size, choices, rows, list(reasons), verdicts if invalid else None, warning)


def _check_declarative(sweep: Sweep, axes: list[Axis]) -> None:
    from opsweep.trial import check_axes

    by_name: dict[str, list[object]] = {}
    for axis in axes:
        count = len(axis.values)
        for index in {0, count - 1} if isinstance(axis.values, range) else range(count):
            for name, value in axis.items(index):
                by_name.setdefault(name, []).append(value)
    check_axes(by_name, sweep.module)


def _thin(sweep: Sweep, name: str, axes: list[Axis], thinning: Thinning) -> tuple[list[Row], str]:
    sizes = [len(axis.values) for axis in axes]
    random = Random(f"{sweep.name} {name} {thinning.seed}")
    constrained = hasattr(sweep.module, "invalidate_vector")

    def valid(row: Row) -> bool:
        return (
            not constrained
            or sweep.why_invalid(name, chain.from_iterable(map(Axis.items, axes, row))) is None
        )

    if thinning.strength:
        from opsweep.generation.covering_array import covering_rows

        rows, unproven = covering_rows(sizes, thinning.strength, valid, random)
        warning = f"no valid vector was found for {unproven:,} combinations" if unproven else ""
    else:
        assert thinning.sample
        rows = sample_rows(sizes, thinning.sample, valid, random)
        warning = f"only {len(rows):,} valid vectors were found" if len(rows) < thinning.sample else ""
    if not rows:
        raise InputError("invalidate_vector ruled out every vector that was tried")
    return rows, warning
