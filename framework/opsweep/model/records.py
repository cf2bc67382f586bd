"""What a store holds: suites of vectors, and runs of results.

`params` is always the text that `opsweep.values.dumps` makes of the parameters. Times are Unix seconds.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from opsweep.model.failure import Failure
from opsweep.model.outcome import Kind, Status

NO_RUN = ""
"""The `run_id` of a stored result that `shrink` found."""


class Suite(Struct, frozen=True):
    """One version of a suite under one tag. A version never changes; a new one archives it."""

    module: str
    name: str
    tag: str
    digest: str
    """Differs between two versions unless they hold the same vectors with the same validity."""
    size: int
    invalid: int
    thinning: str = ""
    """Empty for the full product, else `sample=N` or `strength=T`."""
    created: float = 0.0
    archived: bool = False


class Vector(Struct, frozen=True, gc=False):
    id: str
    module: str
    suite: str
    params: str
    invalid: str | None = None
    """Why `invalidate_vector` ruled the vector out; None for a valid one."""


class Task(Struct, frozen=True, gc=False):
    """One execution of a vector."""

    vector: Vector
    data_seed: int
    repeat: int = 0


class Problem(Struct, frozen=True):
    """What kept a suite, a module or a whole run from being tested."""

    message: str
    module: str = ""
    suite: str | None = None

    def __str__(self) -> str:
        if not self.module:
            return self.message
        suite = "" if self.suite is None else f", suite {self.suite!r}"
        return f"module {self.module}{suite}: {self.message}"


class Library(Struct, frozen=True):
    """A checkout, other than that of the sweeps, that a run imported from. The fields are as in `Run`."""

    folder: str
    branch: str
    tree: str
    edits: dict[str, str]


class Run(Struct, frozen=True):
    id: str
    started: float
    finished: float | None = None
    """None while the run goes on, and after it was interrupted."""
    tag: str = ""
    backend: str = ""
    device: str = ""
    host: str = ""
    user: str = ""
    commit: str = ""
    branch: str = ""
    dirty: bool = False
    seed: int = 0
    versions: dict[str, str] = {}
    request: dict[str, Any] = {}
    """What was asked for, as plain JSON: enough to resume the run."""
    project: str = ""
    """What tells this project from another in a shared store: `opsweep.project.project_name()`.

    A run of opsweep 0.1 has none, and counts as any project's.
    """
    fingerprints: dict[str, str] = {}
    """By module: a digest of the code that it tested."""
    commits: dict[str, str] = {}
    """By library or repository: the commit that was tested. `commit` is that of the sweeps."""
    commit_order: dict[str, tuple[int, int]] = {}
    """By hash, for `commit` and each of `commits`: `opsweep.project.commit_order(folder)`."""
    errors: list[Problem] = []
    """One for each module or suite that is broken, or for whatever kept the run from starting.

    A run that fails to start is stored too, finished and with no results, so that it is the `last` one.
    """
    planned: int | None = None
    """How many results the whole run is to have, over all its shards and repeats; None if unknown.

    Every shard stores the same number, so a run with fewer results lacks a shard or was cut short.
    """
    folder: str = ""
    """The path of its sweeps."""
    tree: str = ""
    """A digest of what the files of its checkout held, whether or not that was committed."""
    edits: dict[str, str] = {}
    """By each file that differed from `commit`: git's id of the committed text, or nothing for a new file."""
    sources: dict[str, str] = {}
    """By the path of each file or folder of Python that it used and that is not installed: a digest."""
    libraries: dict[str, Library] = {}
    """For each of `commits` that is a checkout."""

    def in_library(self, name: str) -> "Run":
        """The run as if that library's checkout had held its sweeps."""
        checkout = asdict(self.libraries[name])
        return replace(self, commit=self.commits[name], commits={}, libraries={}, **checkout)

    @property
    def scope(self) -> dict[str, Any]:
        """What narrowed it; empty for a run of everything."""
        narrowing = {
            name: self.request.get(name) for name in ("failed", "thinning", "vector_files", "origin")
        }
        scope = self.request.get("selection", {}) | narrowing
        return {name: value for name, value in scope.items() if value and name not in ("tag", "data_seed")}

    def is_of(self, project: str) -> bool:
        return self.project == project or not (self.project and project)

    def other_code(self, other: "Run") -> str:
        """How the code that it tested differs from the other's; empty if it doesn't."""
        if not self.fingerprints:
            return "it has no record of its code"
        ours, theirs = ({"the sweeps": each.commit} | each.commits for each in (self, other))
        for name, commit in theirs.items():
            if commit and (earlier := ours.get(name) or commit) != commit:
                return f"it ran at commit {earlier[:10]} of {name}, not at {commit[:10]}"
        for module, fingerprint in other.fingerprints.items():
            if self.fingerprints.get(module, fingerprint) != fingerprint:
                return f"module {module}, or code that it may use, has changed"
        return ""

    def has_code_of(self, other: "Run") -> bool:
        """Whether the two tested the same text, whatever their commits and backends."""
        if (self.tree != other.tree) if self.tree and other.tree else (self.commit != other.commit):
            return False
        records = [(self.commits, other.commits), (self.sources, other.sources)]
        return all(ours[name] == theirs[name] for ours, theirs in records for name in ours.keys() & theirs)

    def is_behind(self, other: "Run") -> bool:
        """Whether it tested an older commit than the other did, of the sweeps or of any library."""
        pairs = [(ours, other.commits.get(name, "")) for name, ours in self.commits.items()]
        return any(
            self.commit_order[ours] < other.commit_order[theirs]
            for ours, theirs in [(self.commit, other.commit), *pairs]
            if ours in self.commit_order and theirs in other.commit_order
        )

    def speaks_for(self, other: "Run") -> bool:
        """Whether what it finds can outdate what the other found."""
        return self.tag == other.tag and self.is_of(other.project) and not self.is_behind(other)

    def succeeds(self, other: "Run") -> bool:
        """Whether its code has taken the other's place for good: no checkout or stash brings that back."""
        if not (self.commit and other.commit):
            return not self.is_behind(other)
        shared = self.libraries.keys() & other.libraries
        if not all(self.in_library(name).succeeds(other.in_library(name)) for name in shared):
            return False
        ours, theirs = self.edits.keys(), other.edits.keys()
        is_as_lasting = ours == theirs if self.commit == other.commit else ours <= theirs
        return self.branch == other.branch and is_as_lasting and not self.is_behind(other)


class Result(Struct, frozen=True, gc=False):
    """One execution of one vector. It carries the vector's parameters, so it stands alone.

    `(run_id, vector_id, repeat)` identifies it. With several outputs, the figures are the worst of each.
    """

    run_id: str
    vector_id: str
    repeat: int
    module: str
    suite: str
    tag: str
    params: str
    backend: str
    arch: str
    """The kind of hardware: `cpu`, `cuda`, `wormhole_b0`, `blackhole`."""
    status: Status
    kind: Kind | None
    data_seed: int | None
    time: float
    duration_ms: float = 0.0
    message: str = ""
    trace: str = ""
    """The traceback, or the last output of a worker that died."""
    pcc: float | None = None
    atol: float | None = None
    rtol: float | None = None
    ulp: float | None = None
    floor_pcc: float | None = None
    limited: bool = False
    e2e_ms: float | None = None
    extra: str = ""
    """Empty, or `values.dumps` of a dict: `outputs` (figures an output, if several), `device_perf`, ..."""
    failure: Failure | None = None
    """How the op went wrong, or for the kind `module`, the sweep."""

    @property
    def vector(self) -> Vector:
        return Vector(self.vector_id, self.module, self.suite, self.params)

    @property
    def failed(self) -> bool:
        """The op went wrong, whether or not that was expected."""
        return self.status not in ("PASS", "XPASS", "NOT_RUN")
