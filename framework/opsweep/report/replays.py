"""The parts of a report that run kernels. They run in children, against the clock."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InputError, OpsweepError
from opsweep.isolation import Template, call
from opsweep.model import Result
from opsweep.modules import SweepFolder, find_folder
from opsweep.store import Count, Store
from opsweep.values import plain

if TYPE_CHECKING:
    from opsweep.analysis.accuracy import Accuracy
    from opsweep.analysis.triage import Triage

MAX_CAUSES = 20
MAX_OPS = 4
_SEARCHED = 5000


class Replays:
    """Its worker starts up at once, in the background. `seconds` is for the causes, and again for the ops."""

    def __init__(
        self, store: Store, sweeps: str | None, counted: Iterable[Count], seconds: float | None
    ) -> None:
        self._store, self._seconds = store, seconds or 0
        self._ready: tuple[Template, SweepFolder] | None = None
        self._at_hand: set[str] = set()
        self.notes: list[str] = []
        """What could not be replayed, and why."""
        lacking = "Causes and the plots of single ops"
        if not seconds:
            self.notes.append(f"{lacking} need a replay, which was turned off.")
            return
        try:
            folder = find_folder(sweeps)
        except InputError as error:
            if sweeps:
                raise
            self.notes.append(f"{lacking} need the sweep modules, but {error}.")
            return
        self._at_hand = {each.module for each in counted}.intersection(folder.names())
        if self._at_hand:
            self._ready = Template(), folder
            self._ready[0].preload(["opsweep.trial:warm_up"])
        else:
            self.notes.append(
                f"{lacking} need the sweep modules, which were not at hand; --sweeps names them."
            )

    def close(self) -> None:
        if self._ready:
            self._ready[0].close()

    def causes(self, found: Triage) -> Triage:
        from opsweep.analysis.triage.causes import with_causes

        if not self._ready or not found.groups:
            return found
        try:
            self._wait()
            return with_causes(
                found, self._store, *self._ready, limit=MAX_CAUSES, timeout=self._seconds, may_reset=False
            )
        except OpsweepError as error:
            self.notes.append(f"The causes could not be found: {error}.")
            return found

    def ops(self, results: Sequence[Result]) -> list[tuple[str, Accuracy]]:
        """The least accurate unary ops, each with its module, measured on every 16-bit input."""
        from opsweep.analysis.accuracy import accuracy
        from opsweep.analysis.subject import Subject
        from opsweep.runner import Request

        candidates = _unary_ops([each for each in results if each.module in self._at_hand])
        if not self._ready or not candidates:
            return []
        (template, folder), measured, deadline = self._ready, [], None
        requests = Request.by_run(self._store)
        for (op, backend), (dtype, result) in list(candidates.items())[:MAX_OPS]:
            device = requests[result.run_id].device
            try:
                # Every input means NaN and infinity too, which could hang a card that others are using.
                if get_backend(backend, BackendOptions(device)).resource != "CPU":
                    raise InputError("it would take a device; `opsweep accuracy` does that")
                self._wait()
                deadline = deadline or time.monotonic() + self._seconds
                if (left := deadline - time.monotonic()) <= 0:
                    raise InputError("there was no time left")
                subject = Subject(op, backend, device, result.module, folder)
                measured.append((result.module, accuracy(template, subject, dtype, timeout=left)))
            except OpsweepError as error:
                self.notes.append(f"There is no plot of {op} on {backend}: {error}.")
        if len(candidates) > MAX_OPS:
            self.notes.append(
                f"Only the {MAX_OPS} least accurate unary ops are plotted; `opsweep accuracy` plots any."
            )
        return measured

    def _wait(self) -> None:
        """Until the worker has started up, which after an install includes compiling."""
        assert self._ready
        call(self._ready[0], os.getpid, timeout=self._seconds)


def _unary_ops(results: list[Result]) -> dict[tuple[str, str], tuple[str, Result]]:
    """For each op and backend, worst first: the 16-bit dtype to measure it in, and its worst result."""
    from opsweep.analysis.accuracy import DTYPES
    from opsweep.ops import CATALOG

    unary = {
        name
        for name, op in CATALOG.items()
        if op.elementwise and len(op.operands) == 1 and op.gives == "value"
    }
    measured = [each for each in results if each.ulp is not None]
    measured.sort(
        key=lambda each: (not each.failed, each.status == "XFAIL", -(each.ulp or 0), each.vector_id)
    )
    found: dict[tuple[str, str], tuple[str, Result]] = {}
    for each in measured[:_SEARCHED]:
        params = plain(each.params)
        if isinstance(op := params.get("op"), str) and op in unary and CATALOG[op].takes != "integer":
            dtype = params.get("input_a_dtype", params.get("dtype"))
            found.setdefault((op, each.backend), (dtype if dtype in DTYPES else DTYPES[0], each))
    return found
