"""What every backend does.

Importing a backend's module and making an instance must be cheap, and must not touch a device: the
controller does both. Heavy libraries load inside the methods that run in a worker.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from opsweep.formats import Format
from opsweep.model import Comparison, Outcome, Status
from opsweep.model.outcome import Source

if TYPE_CHECKING:
    from torch import Tensor

    from opsweep.comparison import Budget
    from opsweep.ops.call import Call, Plan, Slot


class BackendOptions(Struct, frozen=True):
    device: str | None = None
    """`--device` in the controller. In a worker, its own entry of `devices()`, if there are any."""
    watcher: bool = False
    device_perf: bool = False


class Execution(Struct, frozen=True):
    """What came of running an op."""

    outputs: list[Any]
    """On the host."""
    seconds: float | None = None
    """The op's own time, without transfers and compilation."""
    dtypes: tuple[str, ...] = ()
    """Each output's format, where its torch dtype doesn't tell, as for a block float."""
    inputs: Mapping[int, Tensor] = {}
    """By place, operands as a module's kernel left them. Those in `Call.mutated` must be among them."""
    fault: Comparison | None = None
    """What the call did wrong in memory, which is then its verdict."""
    held: Mapping[int, Any] = {}
    """By place, the operands on the device. They stay alive, so that a later call's lie elsewhere."""


class Perfect(Struct, frozen=True):
    """What a kernel without a fault of its own gives."""

    outputs: list[Tensor]
    unpadded: list[Tensor]
    """The same, were there no padding around the values."""
    fused: list[Tensor] | None = None
    """Where the library builds the op from several stored steps: what one kernel would give instead."""
    note: str = ""
    """How the library builds it."""


class Arithmetic(Struct, frozen=True):
    """What a kernel gives whose only flaw is how coarsely it multiplies or adds."""

    name: str
    """As it fits "... causes the error": "An accumulator in bfloat16"."""
    outputs: list[Tensor]
    """As stored."""
    note: str = ""
    """The details, and what helps."""


class Script(Struct, frozen=True):
    """A backend's part of a repro that needs no opsweep."""

    body: str
    """Statements that leave the list of outputs, as torch tensors on the host, in `actual`.

    They see each operand as stored, under its `Slot.variable`, and must not change it. `as_outputs(result)`
    makes a list of one output or several. Where the plan has a kernel, they see `kernel` too, and leave
    `Execution.inputs` in `after`.
    """
    imports: tuple[str, ...] = ()
    """Whole import statements, besides those of torch and pytest."""
    definitions: str = ""
    """Module-level code, such as a fixture."""
    fixtures: tuple[str, ...] = ()
    """The pytest fixtures that `body` uses."""
    untimed: float = 0
    """Seconds that `body` may take besides the op, such as to compile it."""
    carried: tuple[Callable[..., Any], ...] = ()
    """Functions that `body` calls, and that the repro can carry as text."""


class Backend(ABC):
    name: ClassVar[str]
    description: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]] = ("torch",)
    """The libraries under test. Runs record their versions, and workers start with them imported."""
    axes: ClassVar[Mapping[str, tuple[Any, ...] | Callable[[Any], Any]]] = {}
    """The backend's own axes. Each has its values, or a function that raises `InputError` for a wrong one.

    They arrive in `Call.options`, unless they are None.
    """
    layouts: ClassVar[tuple[str, ...]] = ()
    """The names that it gives the `layout` axis."""
    variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that a vector's `env` may set. A `*` stands for any letters."""
    usual_axes: ClassVar[Mapping[str, tuple[str, ...]]] = {"dtype": ("float32", "bfloat16", "float16")}
    """What the default sweep tries."""
    padding_axes: ClassVar[Mapping[str, tuple[int, ...]]] = {}
    """Its axes for what lies around a ragged tensor, with the values that the default sweep tries."""
    usual_integers: ClassVar[tuple[str, ...]] = ("int32", "int64", "uint8")
    follows_any_operand: ClassVar[bool] = False
    """Whether a result of operands in several dtypes may have any of them."""
    holds_state: ClassVar[bool] = True
    """Whether its own ops may keep something between calls, and so are checked as a module's kernel is."""
    runs_kernels: ClassVar[bool] = True
    """False for a model, whose own ops are never given the cause `kernel`."""
    stand_in: ClassVar[str | None] = None
    """A backend that plays the perfect kernel for modules with their own `run`, and has `model_only`."""

    def __init__(self, options: BackendOptions | None = None) -> None:
        self.options = options or BackendOptions()
        self.untimed: Callable[[float], AbstractContextManager[None]] = lambda _seconds: nullcontext()
        """`with self.untimed(seconds)` stops the vector's hang timer, for at most that long."""

    # In the controller.

    def devices(self) -> list[str] | None:
        """One entry for each device, which then gets a worker. None for a worker a core."""
        return None

    def environment(self) -> dict[str, str]:
        """Variables that a worker needs before it imports anything."""
        return {}

    def reset(self) -> None:  # noqa: B027
        """Recover `options.device` after a hang or crash. Raises `InfrastructureError` if it stays dead."""

    # In both.

    def check_memory_config(self, value: Any) -> None:  # noqa: B027
        """Raise `InputError` for a misspelt `memory_config`. Leave another library's objects alone."""

    def replay_device(self, device: str | None, arch: str) -> str | None:
        """The `--device` on which to replay a result of this `arch`, whose run was given `device`."""
        return device

    @property
    def arch(self) -> str:
        """The kind of hardware. A worker reads it again once the device is open."""
        return "cpu"

    @property
    def resource(self) -> str:
        """The Ray resource that a worker takes one of. It must be known without a device."""
        return "CPU"

    # In a worker.

    def prepare(self) -> None:  # noqa: B027
        """Called once, before any sweep module is imported."""

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Open the device, and yield what a module's `run` gets as `device`."""
        yield self.options.device

    def open_with(self, opener: Callable[[], Any]) -> Any:
        """Call `opener`, which enters `open` or a module's own fixture, and return its device.

        After any error but a `ConfigurationError` the device is reset, and opened again.
        """
        return opener()

    def begin_module(self, device: Any) -> None:  # noqa: B027
        """Before a module's first vector: drop what earlier ones left, and raise if the device is broken."""

    def check_device(self, device: Any) -> None:  # noqa: B027
        """After a vector failed: raise `InfrastructureError` if the device gets a known answer wrong."""

    def check(self, plan: Plan) -> None:  # noqa: B027
        """Raise `Unsupported` for what the backend can't do, before any time goes into drawing inputs."""

    @abstractmethod
    def execute(self, call: Call, device: Any) -> Execution | list[Tensor]:
        """Run one op on operands that are already drawn. A plain list is the outputs, with nothing to add.

        Raises `Unsupported` for a combination that the backend can't do.
        """

    def output_dtype(self, plan: Plan, index: int) -> str:
        """The format that an output of a catalog op has where the vector states none."""
        return "int64" if plan.gives_indices(index) else plan.inputs[0].dtype

    def perfect(self, call: Call, exact: Sequence[Tensor], formats: Sequence[Format]) -> Perfect:
        """`exact` is the reference on the stored inputs, and `formats` are the outputs'."""
        from opsweep.formats import convert

        outputs = [convert(*each, self.rounding(call)) for each in zip(exact, formats, strict=True)]
        return Perfect(outputs, outputs)

    def arithmetic(self, call: Call, formats: Sequence[Format]) -> Iterator[Arithmetic]:
        """Models of this hardware's own arithmetic, which `explain` tries before its general ones.

        The first that reproduces a kernel's failing result gives the cause `arithmetic`.
        """
        return iter(())

    def model_only(self, sources: frozenset[Source], fused: bool = False) -> None:
        """For a `stand_in`: let in only these sources of error from now on. `fused` ops take one step."""
        raise NotImplementedError

    def composites(self) -> str:
        """For a `stand_in`: as `Perfect.note`, of the ops that ran since `model_only`."""
        return ""

    def rounding(self, plan: Plan) -> str:
        """How a perfect kernel rounds its result here, as `opsweep.quantize` names it. It sets the floor."""
        return "host"

    def budget(self, plan: Plan) -> Budget:
        """How far above the floor a sound kernel's error can be here."""
        return plan.budget

    def hardware_step(self, plan: Plan) -> partial[Any] | None:
        """Where the hardware is coarser than float32: how it runs a step of the reference, for the noise.

        It is called as `(op, args, kwargs, noise)`. A repro carries it, without keywords that are functions.
        """
        return None

    def classify(self, message: str) -> Status:
        """The status for an exception with this text."""
        return "FAIL_ASSERT_EXCEPTION"

    def after_crash(self, outcome: Outcome) -> Outcome:
        """The last word on a vector that killed its worker. `outcome.trace` has the worker's last output."""
        return outcome

    def usable(self, status: Status) -> bool:
        """After a vector failed: whether this worker can go on. If not, a reset and a fresh one follow."""
        return True

    def finish(self, outcome: Outcome, device: Any) -> Outcome:
        """The last word on a vector, such as device timings in `extra`."""
        return outcome

    # In `opsweep repro`, where no device is open.

    def script(self, plan: Plan) -> Script | None:
        """Source that runs the op without opsweep. None makes the repro call this backend through opsweep."""
        return None

    def device_script(self) -> Script | None:
        """Source that sets `device` for a module's `run`. None makes the repro open it through opsweep."""
        return None

    def store_source(self, tensor: str, slot: Slot) -> str:
        """For a `script`: an expression for the values of `tensor` as the slot's dtype holds them."""
        return f"{tensor}.to(torch.{slot.dtype})"
