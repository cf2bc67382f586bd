"""Results on their way to a store, kept in files until it has them.

Each run that is recording has a folder of its own in the spool, and holds a lock on it. Whoever can take the
lock may deliver the folder. A file goes only after the store has its contents, and stores ignore what they
already have, so each result arrives exactly once wherever a process is killed.
"""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from opsweep.errors import InputError, OpsweepError
from opsweep.model import Failure, Result, Run
from opsweep.store.base import Store, log
from opsweep.store.intake import storable_run
from opsweep.store.upgrade import failure_in, read_run

_VERSION = 3
_BYTES_A_DELIVERY = 4_000_000


class _Batch(msgspec.Struct):
    version: int
    results: list[tuple] = []
    """The fields of each, in order."""
    runs: list = []

    def read_results(self) -> list[Result]:
        found = [Result(*fields) for fields in self.results]
        if self.version == 1:
            return [replace(each, failure=failure_in(each.kind, each.message)) for each in found]
        return [
            replace(each, failure=msgspec.convert(each.failure, Failure)) if each.failure else each
            for each in found
        ]


class Outbox:
    """One folder of the spool, locked for as long as it is open."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._written = folder, 0
        self._lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self._lock)
            raise

    @classmethod
    def new(cls, spool: Path) -> "Outbox":
        spool.mkdir(parents=True, exist_ok=True)
        # Hidden until it is locked, or another process could clear it away as an empty leftover.
        outbox = cls(Path(tempfile.mkdtemp(prefix=f".{time.time_ns()}-", dir=spool)))
        outbox.folder = outbox.folder.rename(spool / outbox.folder.name[1:])
        return outbox

    def put(self, results: Sequence[Result], runs: Sequence[Run]) -> None:
        # Locks don't reach between machines that share a home folder, so another may have cleared it away.
        self.folder.mkdir(exist_ok=True)
        draft = self.folder / "draft"
        batch = _Batch(_VERSION, list(map(astuple, results)), list(map(storable_run, runs)))
        draft.write_bytes(msgspec.msgpack.encode(batch))
        self._written += 1
        draft.rename(self.folder / f"{self._written:012}.msgpack")

    def waiting(self) -> list[Path]:
        return sorted(self.folder.glob("*.msgpack"))

    def deliver(self, store: Store) -> Iterator[int]:
        """Send what is waiting, oldest first. After each write, yield how many results it held."""
        files = self.waiting()
        results: list[Result] = []
        runs: list[Run] = []
        taken, size = [], 0
        for file in files:
            data = file.read_bytes()
            try:
                batch = msgspec.msgpack.decode(data, type=_Batch)
                if batch.version > _VERSION:
                    raise InputError(f"{file} was written by a newer opsweep; upgrade opsweep")
                its_runs = list(map(read_run, batch.runs))
                results += batch.read_results()
            except (msgspec.DecodeError, TypeError):
                damaged = file.rename(file.with_suffix(".damaged"))
                log.warning(f"warning: {damaged} is damaged; `opsweep run --resume` runs its vectors again")
            else:
                runs += its_runs
                taken.append(file)
                size += len(data)
            if size >= _BYTES_A_DELIVERY or file == files[-1]:
                store.append(results)
                for run in runs:
                    store.join_run(run)
                for each in taken:
                    each.unlink(missing_ok=True)
                yield len(results)
                results, runs, taken, size = [], [], [], 0

    def close(self) -> None:
        with suppress(OSError):  # it stays if anything is left in it
            (self.folder / "draft").unlink(missing_ok=True)
            self.folder.rmdir()
        os.close(self._lock)


def deliver(store: Store, spool: Path) -> int:
    """Give the store the results that ended runs left in a spool, and count them."""
    count = 0
    for folder in sorted(spool.glob("[0-9]*-*")):
        try:
            outbox = Outbox(folder)
        except OSError:  # in use, just delivered, or another user's
            continue
        with closing(outbox):
            count += sum(outbox.deliver(store))
    return count


def deliver_or_warn(store: Store) -> None:
    """A command that only reads must work even where it may not write."""
    try:
        if count := deliver(store, store.spool):
            log.warning(f"delivered {count:,} spooled {'result' if count == 1 else 'results'} to {store.url}")
    except (OpsweepError, OSError) as error:
        log.warning(f"warning: results still wait in {store.spool}: {error}")
