"""Results in, a pytest file out."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

from opsweep.errors import InputError
from opsweep.isolation import ChildFailed, Template, call
from opsweep.model import Result, Task
from opsweep.modules import SweepFolder
from opsweep.repro.cases import STARTUP_SECONDS, Target, write_cases
from opsweep.repro.document import assemble
from opsweep.runner import Request


class Repro(Struct, frozen=True):
    source: str
    tests: dict[str, Result]
    """By the name of its test."""


def write_repro(
    results: Sequence[Result],
    folder: SweepFolder,
    *,
    requests: Mapping[str, Request] | None = None,
    before: Mapping[Result, Sequence[Task]] | None = None,
    beside: Path | None = None,
    template: Template | None = None,
) -> Repro:
    """A test for each result.

    `requests` holds what each run was asked for, by its id, for its device and timeout. `beside` is the
    folder that the file will be in. Sweep modules are imported in a child, never in this process.
    `before` holds the vectors that a result's test must run first.
    """
    by_module: dict[str, list[Target]] = {}
    for result in results:
        request = (requests or {}).get(result.run_id, Request())
        earlier = tuple((before or {}).get(result, ()))
        by_module.setdefault(result.module, []).append(
            Target(result, request.device, request.timeout, earlier)
        )
    beside, cases = beside and beside.resolve(), []
    with ExitStack() as stack:
        template = template or stack.enter_context(Template())
        if len(by_module) > 1:
            template.preload(["opsweep.repro.declarative"])
        for module, failures in by_module.items():
            seconds = STARTUP_SECONDS + len(failures)
            try:
                cases += call(template, write_cases, folder, failures, beside, timeout=seconds)
            except (InputError, ChildFailed) as error:
                raise InputError(
                    f"a repro must run the kernel that failed, but module {module} can't be loaded: {error}\n"
                    "repair it, or name its folder with --sweeps"
                ) from None
    return Repro(*assemble(cases))
