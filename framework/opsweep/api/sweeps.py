"""Writing, generating and running sweeps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from opsweep.api.arguments import Names, Place, SuiteFilter, VectorFilter, check_above, listed, select, text
from opsweep.errors import InputError

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from opsweep.generation import Expansion, Generated
    from opsweep.model import Selection
    from opsweep.modules import SweepFolder
    from opsweep.runner import Progress, RunReport
    from opsweep.store import Store


class BrokenModules(InputError):
    """A line for each broken module or suite. `done` is what the function would return for the others."""

    def __init__(self, errors: list[str], done: Any) -> None:
        super().__init__("\n".join(errors))
        self.done = done


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a run, with the `report` of what it had done."""

    def __init__(self, report: RunReport) -> None:
        self.report = report


class GenerateFlags(Protocol):
    """Another tool's options for `generate`."""

    def around(
        self, store: Store, folder: SweepFolder, selection: Selection
    ) -> AbstractContextManager[Callable[[Expansion], None] | None]:
        """Encloses the generating. What it gives is called with each suite."""


class RunFlags(Protocol):
    """Another tool's options for `run`."""

    def store(self, url: str | None) -> str | None:
        """The store to use, given the one that was named."""

    def origin(self, sweeps: str | None, absolute: bool) -> str:
        """The text for `Request.origin`."""


def new_sweep(
    name: str,
    *,
    op: str | None = None,
    kernel: str | None = None,
    reference: str | None = None,
    backend: str | None = None,
    sweeps: Place = None,
) -> Path:
    """Write a sweep module, and return its file. A `kernel` of `""` writes one to edit."""
    from opsweep import scaffold

    return scaffold.new_sweep(name, text(sweeps), op=op, kernel=kernel, reference=reference, backend=backend)


def generate(
    module: Names = (),
    *,
    sample: int | None = None,
    pairwise: bool = False,
    strength: int | None = None,
    seed: int = 0,
    dry_run: bool = False,
    flags: GenerateFlags | None = None,
    sweeps: Place = None,
    store: Place = None,
    **selected: Unpack[SuiteFilter],
) -> list[Generated]:
    """Expand suites into the store. If a module is broken, this raises once the others are done."""
    from opsweep.isolation import Template

    with ExitStack() as stack:
        template = stack.enter_context(Template())

        from opsweep import generation
        from opsweep.modules import find_folder

        selection, folder = select(selected, SuiteFilter, module=module), find_folder(sweeps)
        thinning = generation.Thinning.of(sample, strength, seed, pairwise)
        opened, on_suite = _open(stack, store, dry_run), None
        if flags and opened and not dry_run:
            on_suite = stack.enter_context(flags.around(opened, folder, selection))
        done = generation.generate(
            opened, folder, selection, template, thinning, dry_run=dry_run, on_suite=on_suite
        )
    if done.errors:
        raise BrokenModules(list(map(str, done.errors)), done.suites)
    return done.suites


def run(
    module: Names = (),
    *,
    failed: bool = False,
    vectors: Place | Sequence[Place] = (),
    sample: int | None = None,
    pairwise: bool = False,
    strength: int | None = None,
    backend: str | None = None,
    device: str | None = None,
    workers: int | None = None,
    in_process: bool = False,
    seed: int | None = None,
    data_seed: int | None = None,
    repeat: int = 1,
    timeout: float | None = None,
    skip_on_timeout: bool = False,
    allow_unsupported: bool = False,
    resume: bool = False,
    run_id: str | None = None,
    shard: tuple[int, int] | None = None,
    ray: str | None = None,
    perf: bool = False,
    device_perf: bool = False,
    watcher: bool = False,
    dry_run: bool = False,
    flags: RunFlags | None = None,
    progress: Progress | None = None,
    sweeps: Place = None,
    store: Place = None,
    **selected: Unpack[VectorFilter],
) -> RunReport:
    """Run the selected vectors and store their results. The report is true if nothing went wrong."""
    from opsweep.isolation import Template

    with ExitStack() as stack:
        template = stack.enter_context(Template())
        template.preload(["opsweep.runner.worker"])

        from opsweep.generation import Thinning
        from opsweep.model import Selection
        from opsweep.runner import Request, run_sweeps
        from opsweep.runner.false_starts import noting_a_false_start

        opened = _open(stack, flags.store(text(store)) if flags else store, dry_run)
        outline = Request(Selection(tag=selected.get("tag")), failed=failed)
        with noting_a_false_start(None if dry_run or resume else opened, outline, run_id, resume):
            check_above(0, workers=workers, timeout=timeout)
            request = Request(
                select(selected, VectorFilter, module=module, data_seed=data_seed),
                sweeps=text(sweeps),
                backend=backend,
                device=device,
                seed=seed,
                repeat=repeat,
                shard=shard,
                thinning=Thinning.of(sample, strength, seed, pairwise),
                failed=failed,
                vector_files=listed(vectors),
                origin=flags.origin(text(sweeps), absolute=not shard) if flags else "",
                timeout=timeout,
                perf=perf,
                device_perf=device_perf,
                watcher=watcher,
                skip_on_timeout=skip_on_timeout,
                allow_unsupported=allow_unsupported,
            )
        report = run_sweeps(
            opened,
            template,
            request,
            run_id=run_id,
            resume=resume,
            dry_run=dry_run,
            workers=workers,
            in_process=in_process,
            ray=ray,
            progress=progress,
        )
    if report.interrupted:
        raise Interrupted(report)
    return report


def _open(stack: ExitStack, store: Place, dry_run: bool) -> Store | None:
    """A dry run makes no store, and does without if there is none."""
    from opsweep.store import NoStore, open_store

    with suppress(NoStore):
        return stack.enter_context(open_store(store, create=not dry_run))
    return None
