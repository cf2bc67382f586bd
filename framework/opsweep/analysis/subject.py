"""An op to measure outside any suite, and the child process in which that happens."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from msgspec import Struct

from opsweep.backends import DEFAULT_BACKEND, Backend, get_backend
from opsweep.errors import InputError, Unsupported
from opsweep.isolation import ChildFailed, Template, call
from opsweep.modules import SweepFolder, find_folder, load_sweep, seed_everything
from opsweep.modules.folder import bundled_folder
from opsweep.ops import get_op
from opsweep.ops.call import Plan
from opsweep.runner import Executor
from opsweep.settings import settings
from opsweep.trial import check_axes, plan
from opsweep.trial.axes import READERS

T = TypeVar("T")
TIMEOUT = 300.0
_CHOSEN_HERE = ("shape", "dtype", "range", "layout", "memory_config", "output_dtype")


class Subject(Struct, frozen=True):
    """A catalog op, or the op or `kernel` of a module without `run`."""

    op: str | None = None
    backend: str | None = None
    device: str | None = None
    module: str | None = None
    folder: SweepFolder | None = None
    params: dict[str, Any] = {}
    """Further axes, such as keywords and thresholds. They replace those of the module's first vector."""


class Setup(Struct, frozen=True):
    """A subject in its child, with the device open."""

    backend: Backend
    device: Any
    module: Any
    params: dict[str, Any]
    unstated: list[str]
    """The module's well-known axes that `params` leaves out."""

    def plan(self, seed: int = 0, **axes: Any) -> Plan:
        """Raises `Unsupported` for what the op or the backend can't do."""
        from opsweep.trial.steps import check

        params = axes | self.params
        check_axes({name: [value] for name, value in params.items()}, self.module)
        seed_everything(seed)
        planned = plan(params, seed, self.module)
        check(planned, self.backend)
        return planned


def prepare(template: Template, subject: Subject) -> None:
    """Check the subject's names, and start on the imports that its children need."""
    if subject.module is None:
        if subject.op is None:
            raise InputError("name an op, or a module with --module-name")
        get_op(subject.op)
    if subject.backend:
        get_backend(subject.backend)
    template.preload(["opsweep.trial:warm_up"])


def measure(
    template: Template,
    subject: Subject,
    function: Callable[..., T],
    *arguments: Any,
    timeout: float = TIMEOUT,
) -> T:
    """`function(setup, *arguments)` in a child, since a kernel may crash or hang."""
    prepare(template, subject)
    try:
        return call(template, _in_child, subject, function, arguments, timeout=timeout)
    except ChildFailed as error:
        raise ChildFailed(f"{subject.op or subject.module} {error}") from None


def _in_child(subject: Subject, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    with opened(subject) as setup:
        return function(setup, *arguments)


@contextmanager
def opened(subject: Subject) -> Iterator[Setup]:
    sweep, first = None, {}
    if subject.module and subject.folder:
        sweep = load_sweep(subject.folder, subject.module)
        if not sweep.declarative:
            raise InputError(
                f"module {sweep.name} has its own `run`, so its inputs can't be chosen; name its op"
            )
        if callable(getattr(sweep.module, "inputs", None)):
            raise InputError(
                f"module {sweep.name} has its own `inputs`, so they can't be chosen; name its op"
            )
        for axes in list(sweep.suites.values())[:1]:
            if isinstance(axes, InputError):
                raise axes
            first = {name: value for axis in axes for name, value in axis.items(0)}
    params = {name: value for name, value in first.items() if not name.endswith(_CHOSEN_HERE)}
    if subject.op and params.get("op") not in (None, subject.op):
        params = {}  # another op's keywords
    params |= ({"op": subject.op} if subject.op else {}) | subject.params
    name = subject.backend or (sweep and sweep.backend) or settings().backend or DEFAULT_BACKEND
    folder = subject.folder or find_folder(bundled_folder())
    with closing(Executor.for_replay(folder, name, subject.device)) as executor:
        module = executor.set_up(sweep.name if sweep else "").module
        unstated = [name for name in first if name in READERS and name not in params]
        yield Setup(executor.backend, executor.device, module, params, unstated)


def for_dtypes(measured: Callable[[str], T], asked: tuple[str, ...], usual: tuple[str, ...]) -> list[T]:
    """An answer for each dtype asked for, or else for each usual one that the backend has."""
    answers, reasons = [], []
    for dtype in asked or usual:
        try:
            answers.append(measured(dtype))
        except Unsupported as error:
            reasons.append(str(error))
    if reasons and (asked or not answers):
        raise InputError(reasons[0])
    return answers
