"""The controller's side: it deals tasks out to nodes, and deals them again when a node is lost."""

import logging
import socket
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import opsweep
from opsweep.backends import get_backend
from opsweep.errors import InfrastructureError, InputError
from opsweep.model import Result, Task
from opsweep.runner.cluster.code_archive import pack
from opsweep.runner.cluster.node import Node, free_units
from opsweep.runner.job import Job

_log = logging.getLogger("opsweep")
_Key = tuple[str, int]
_SCAN_SECONDS = 5.0
_PLACING_SECONDS = 60.0
_PATIENCE_SECONDS = 600.0
_CONFIRM_SECONDS = 1.0
_MAX_LOSSES = 3
_MAX_BATCH = 10_000


@dataclass
class _Remote:
    actor: Any
    workers: int
    call: Any
    """The one call that is under way."""
    placed: Any
    """A call that ends as soon as the actor has its resources."""
    asked: float = field(default_factory=time.monotonic)
    owed: dict[_Key, Task] = field(default_factory=dict)
    doubtful: list[tuple[float, Result]] = field(default_factory=list)
    """Crashes, until the node has shown that it was not itself going down."""
    pace: int = 0


class RayPool:
    """`workers` limits the whole cluster's. By default each node runs one for each unit of the resource."""

    def __init__(self, job: Job, address: str, packages: Iterable[str], workers: int | None = None) -> None:
        self._job, self._limit = job, workers
        backend = get_backend(job.backend, job.options)
        self._resource, self._arch = backend.resource, backend.arch
        code = pack(job.folder, packages)
        self._ours = not ray.is_initialized()
        if self._ours:
            _connect(address)
        self._code = ray.put(code)
        self._remotes: dict[str, _Remote] = {}
        self._tried: set[str] = set()
        self._returned: deque[Task] = deque()
        self._losses: Counter[_Key] = Counter()
        self._trouble = f"no node of the Ray cluster offers the resource {self._resource!r}"
        self._held = False
        """Whether there is a node to be had, once other jobs let go of it."""
        self._idle_since: float | None = None
        self._scan()
        if not self._remotes and not self._held:
            self.close()
            raise InfrastructureError(self._trouble)

    def _scan(self) -> None:
        """Start an actor on each node that has none yet, such as one that has just joined."""
        self._scanned = time.monotonic()
        for name, remote in list(self._remotes.items()):
            if (
                self._scanned > remote.asked + _PLACING_SECONDS
                and not ray.wait([remote.placed], timeout=0)[0]
            ):
                ray.kill(self._remotes.pop(name).actor)  # another job was quicker
                self._tried.remove(name)
        offered = {
            node["NodeID"]: units
            for node in ray.nodes()
            if node["Alive"] and node["NodeID"] not in self._tried
            if (units := int(node["Resources"].get(self._resource, 0)))
        }
        self._held = bool(offered)
        if not offered or self._wanted(1) < 1:
            return
        try:
            free = ray.get(ray.remote(free_units).options(num_cpus=0).remote(self._resource))
        except RayError as error:
            self._held, self._trouble = False, f"can't ask the Ray cluster what is free: {_cause(error)}"
            return
        for name, units in offered.items():
            workers = self._wanted(free.get(name, 0))
            claims = {"CPU": {"num_cpus": workers}, "GPU": {"num_gpus": workers}}
            # Ray doesn't say which cards a custom resource stands for, so the actor takes them all.
            if workers > 0 and (self._resource in claims or free[name] == units):
                self._start(name, workers, claims.get(self._resource, {"resources": {self._resource: units}}))

    def _wanted(self, units: int) -> int:
        if not self._limit:
            return units
        return min(units, self._limit - sum(each.workers for each in self._remotes.values()))

    def _start(self, name: str, workers: int, claim: dict[str, Any]) -> None:
        self._tried.add(name)
        place = NodeAffinitySchedulingStrategy(name, soft=False)
        actor: Any = ray.remote(Node).options(**{"num_cpus": 0} | claim, scheduling_strategy=place).remote()
        placed = actor.__ray_ready__.remote()
        call = actor.start.remote(opsweep.__version__, self._job, self._code, workers)
        self._remotes[name] = _Remote(actor, workers, call, placed)

    def _await_node(self) -> bool:
        """Wait a moment for other jobs to leave a node. False once that has taken too long."""
        held = f"other jobs hold the Ray cluster's {self._resource}"
        if self._idle_since is None:
            self._idle_since = time.monotonic()
            _log.warning(f"{held}; waiting for up to {_PATIENCE_SECONDS:g} s")
        if time.monotonic() > self._idle_since + _PATIENCE_SECONDS:
            self._trouble = held
            return False
        time.sleep(1)
        return True

    def run(self, tasks: Iterable[Task]) -> Iterator[list[Result]]:
        tasks = iter(tasks)

        def take(count: int) -> list[Task]:
            batch = [self._returned.popleft() for _ in range(min(count, len(self._returned)))]
            return batch + list(islice(tasks, count - len(batch)))

        while (waiting := take(1)) or any(remote.owed for remote in self._remotes.values()):
            self._returned.extendleft(waiting)
            if not self._remotes or time.monotonic() > self._scanned + _SCAN_SECONDS:
                self._scan()
            if not self._remotes and self._held and self._await_node():
                yield []
                continue
            if not self._remotes:
                yield [self._job.not_run(task, self._trouble, self._arch) for task in take(_MAX_BATCH)]
                continue
            for remote in self._remotes.values():
                if remote.call is None:
                    batch = take(
                        max(0, min(_MAX_BATCH, 2 * remote.workers + 3 * remote.pace) - len(remote.owed))
                    )
                    remote.owed |= {(task.vector.id, task.repeat): task for task in batch}
                    remote.call = remote.actor.exchange.remote(batch) if remote.owed else None
            calls = {remote.call: name for name, remote in self._remotes.items() if remote.call}
            ready, _ = ray.wait(list(calls), timeout=0.25)
            yield [result for call in ready for result in self._hear(calls[call])]

    def _hear(self, name: str) -> list[Result]:
        remote, now = self._remotes[name], time.monotonic()
        try:
            results, why_dead = ray.get(remote.call) or ([], None)
        except RayError as error:
            return self._lose(name, f"a Ray node was lost: {_cause(error)}")
        remote.call, remote.pace, self._idle_since = None, len(results), None
        remote.doubtful += [(now, each) for each in results if each.kind == "crash"]
        sure = [
            each
            for each in results
            if each.kind != "crash" and not (why_dead and each.kind == "infrastructure")
        ]
        while remote.doubtful and (why_dead or remote.doubtful[0][0] < now - _CONFIRM_SECONDS):
            sure.append(remote.doubtful.pop(0)[1])
        for result in sure:
            del remote.owed[result.vector_id, result.repeat]
        if len(remote.owed) == len(remote.doubtful) > 0:
            time.sleep(0.01)  # the node has nothing to do, and would answer at once
        return sure + (self._lose(name, why_dead) if why_dead else [])

    def _lose(self, name: str, why: str) -> list[Result]:
        remote, self._trouble = self._remotes.pop(name), why
        ray.kill(remote.actor)
        self._losses.update(remote.owed.keys())
        # A vector that takes its node down must not get to try every node of the cluster.
        hopeless = [remote.owed.pop(key) for key in list(remote.owed) if self._losses[key] >= _MAX_LOSSES]
        self._returned.extend(remote.owed.values())
        return [self._job.not_run(task, why, self._arch) for task in hopeless]

    def close(self) -> None:
        try:
            stopping = [remote.actor.stop.remote() for remote in self._remotes.values() if not remote.call]
            ray.wait(stopping, num_returns=len(stopping), timeout=30)
            for remote in self._remotes.values():
                ray.kill(remote.actor)
        finally:
            if self._ours:
                ray.shutdown()


def _cause(error: RayError) -> object:
    return getattr(error, "cause", None) or str(error).partition("\n")[0]


def _connect(address: str) -> None:
    try:
        if address not in ("auto", "local"):
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not parts.hostname or not parts.port:
                raise ValueError("it needs a host and a port")
            # Ray itself would keep trying for many minutes.
            socket.create_connection((parts.hostname, parts.port), timeout=5).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ValueError as error:
        raise InputError(f"--ray takes HOST:PORT, ray://HOST:PORT, auto or local: {error}") from None
    except (OSError, RuntimeError) as error:
        raise InfrastructureError(f"can't reach the Ray cluster: {error}") from None
