"""What a user asks `run` to do. A run keeps its request, which is how it can be resumed."""

import os
from collections import defaultdict
from typing import Any

import msgspec
from msgspec.structs import replace

from opsweep.errors import InputError
from opsweep.generation import Thinning
from opsweep.model import Run, Selection
from opsweep.model.selection import check_seed
from opsweep.settings import settings
from opsweep.store import Store


class Request(msgspec.Struct, frozen=True):
    selection: Selection = Selection()
    """Its `data_seed` replaces each vector's own. Its `run_id` is where `failed` looks."""
    sweeps: str | None = None
    backend: str | None = None
    device: str | None = None
    seed: int | None = None
    repeat: int = 1
    shard: tuple[int, int] | None = None
    """`(I, N)`, with I from 1 to N."""
    thinning: Thinning = Thinning()
    failed: bool = False
    vector_files: tuple[str, ...] = ()
    origin: str = ""
    """Another tool's files that hold the vectors or get the results, as an extension reads them."""
    timeout: float | None = None
    perf: bool = False
    device_perf: bool = False
    watcher: bool = False
    skip_on_timeout: bool = False
    allow_unsupported: bool = False

    def __post_init__(self) -> None:
        if self.repeat < 1:
            raise InputError("--repeat must be at least 1")
        check_seed(self.seed)
        if self.shard and not 1 <= self.shard[0] <= self.shard[1]:
            raise InputError(f"--shard I/N needs I from 1 to N, not {self.shard[0]}/{self.shard[1]}")
        if self.thinning and (self.failed or self.vector_files or self.selection.vector_ids):
            raise InputError("--sample and --pairwise thin suites, not --failed, --vectors or --vector-id")

    def stated(self) -> dict[str, Any]:
        """The fields that differ from their defaults, as plain JSON."""
        return _difference(_as_json(self), _as_json(Request()))

    @classmethod
    def of(cls, run: Run) -> "Request":
        return msgspec.convert(run.request, cls)

    @classmethod
    def by_run(cls, store: Store) -> dict[str, "Request"]:
        """By run id, for replaying a result as it ran. A run that the store lacks has the defaults."""
        return defaultdict(cls, {run.id: cls.of(run) for run in store.runs()})

    def fits(self, run: Run) -> bool:
        """Whether the run was asked for with everything that this request states, as any of its shards."""
        theirs = Request.of(run)
        same_cut = not self.shard or (theirs.shard is not None and theirs.shard[1] == self.shard[1])
        return same_cut and not _difference(replace(self, shard=None).stated(), _as_json(theirs))

    def tagged(self) -> "Request":
        return replace(self, selection=replace(self.selection, tag=self.selection.tag or settings().tag))

    def absolute(self) -> "Request":
        files = tuple(map(os.path.abspath, self.vector_files))
        return replace(self, sweeps=self.sweeps and os.path.abspath(self.sweeps), vector_files=files)

    def anywhere(self) -> "Request":
        """Without the paths, which differ from machine to machine."""
        return replace(self, sweeps=None, vector_files=())


def _as_json(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(request))
    return fields


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    nested = {
        name: _difference(value, theirs[name]) for name, value in ours.items() if isinstance(value, dict)
    }
    flat = {name: value for name, value in ours.items() if name not in nested and value != theirs[name]}
    return flat | {name: value for name, value in nested.items() if value}
