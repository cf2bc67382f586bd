"""Calling a reference, and its kernel, on small tensors to see what they accept."""

import heapq
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from opsweep.formats.tensors import as_tensor, is_array
from opsweep.noise.steps import tensors_in
from opsweep.ops.call import as_outputs
from opsweep.trial.functions import OUT, signature

Kind = Literal["float", "integer", "mask", "length", "offsets", "number"]
State = TypeVar("State", bound=Hashable)


class Guess(NamedTuple):
    """What one parameter might take. A `number` is no tensor."""

    name: str
    kind: Kind
    shape: tuple[int, ...] = ()
    number: Any = None


Form = tuple[Guess, ...]


class Attempt(NamedTuple):
    outputs: list[Tensor] | None
    """None if it raised."""
    progress: int
    """How many of its calls of torch were reached."""
    calls: list[str]
    largest: int
    """The elements of the largest tensor on the way."""
    written: list[str]
    """The arguments that it changed."""
    returned_nothing: bool
    error: str

    @property
    def has_nan(self) -> bool:
        return any(bool(each.isnan().any()) for each in self.outputs or ())


class _Watch(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.places: set[Any] = set()
        self.calls: list[str] = []
        self.largest = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        caller = sys._getframe(1)
        self.calls.append(getattr(function, "__name__", ""))
        self.places.add((caller.f_code, caller.f_lasti, self.calls[-1]))
        result = function(*args, **kwargs or {})
        self.largest = max([self.largest, *(each.numel() for each in tensors_in(result))])
        return result


def arguments_for(form: Form, seed: int = 0) -> dict[str, Any]:
    """Values that lie in the domain of nearly any op."""
    generator = torch.Generator().manual_seed(seed)
    rows = next((each.shape[0] for each in form if each.kind == "float" and each.shape), 0)
    floats = [size for each in form if each.kind == "float" for size in each.shape]
    made: dict[str, Any] = {}
    for name, kind, shape, number in form:
        values = torch.rand(shape, generator=generator, dtype=torch.float64)
        if kind == "number":
            made[name] = number
        elif kind == "float":
            made[name] = 0.25 + values / 2
        elif kind == "offsets":
            made[name] = torch.linspace(0, rows, values.numel()).long().view(shape)
        elif kind == "mask":
            made[name] = (torch.arange(values.numel()) % 2 == seed % 2).view(shape)
        else:
            made[name] = (values * min(floats, default=3)).long() + (
                1 if kind == "length" or not floats else 0
            )
    return made


class Probe:
    def __init__(self, reference: Callable[..., Any], kernel: Callable[..., Any] | None) -> None:
        self.reference, self.kernel = reference, kernel
        self.first_error = ""
        """Of the reference, which is tried on the likeliest arguments first."""

    def run(self, arguments: Mapping[str, Any]) -> Attempt:
        attempt = _attempt(self.reference, arguments)
        self.first_error = self.first_error or attempt.error
        return attempt

    def run_kernel(self, arguments: Mapping[str, Any], dtype: torch.dtype | None = torch.float32) -> Attempt:
        """The kernel gets the tensors in order, as it will in the sweep, whatever it calls them."""
        assert self.kernel is not None
        takes = signature(self.kernel)
        tensors = {
            name: each.to(dtype=dtype) if each.is_floating_point() else each
            for name, each in arguments.items()
            if isinstance(each, Tensor)
        }
        given = {name: each for name, each in arguments.items() if name not in tensors and takes.takes(name)}
        wants_out = OUT in takes.required and OUT not in arguments
        if wants_out and (outputs := self.run(arguments).outputs):
            given[OUT] = outputs[-1].to(dtype=dtype) if outputs[-1].is_floating_point() else outputs[-1]
        names = [name for name in takes.positional if name not in given]
        return _attempt(self.kernel, tensors | given, dict(zip(tensors, names, strict=False)))

    def accepts(self, form: Form) -> bool:
        return self.run(arguments_for(form)).outputs is not None

    def kernel_accepts(self, form: Form) -> bool:
        return self.kernel is None or self.run_kernel(arguments_for(form)).outputs is not None


def _attempt(
    function: Callable[..., Any], arguments: Mapping[str, Any], renamed: Mapping[str, str] | None = None
) -> Attempt:
    copies = {name: each.clone() if isinstance(each, Tensor) else each for name, each in arguments.items()}
    named = {(renamed or {}).get(name, name): each for name, each in copies.items()}
    by_place = [name for name, each in named.items() if isinstance(each, Tensor)]
    by_place = [name for name in by_place if name not in signature(function).named]
    watch, outputs, error = _Watch(), None, ""
    try:
        # The fused attention doesn't check that there are as many values as keys.
        with sdpa_kernel(SDPBackend.MATH), watch:
            returned = function(*(named.pop(name) for name in by_place), **named)
        outputs = [
            as_tensor(each).detach() if is_array(each) else torch.tensor(each)
            for each in as_outputs(returned)
        ]
    except Exception as raised:
        error = f"{type(raised).__name__}: {raised}".partition("\n")[0]
    written = [name for name, each in copies.items() if isinstance(each, Tensor) and each._version]
    if returned_nothing := outputs == []:
        outputs = [copies[name] for name in written]
    return Attempt(outputs, len(watch.places), watch.calls, watch.largest, written, returned_nothing, error)


def best_first(
    starts: Iterable[State],
    progress: Callable[[State], float | None],
    neighbours: Callable[[State], Iterable[State]],
    cost: Callable[[State], float],
    tries: int,
) -> Iterator[State]:
    """The states for which `progress` gives None. It goes on from those that got furthest, cheapest first."""
    order = count()
    waiting = [(-float("inf"), cost(each), next(order), each) for each in starts]
    heapq.heapify(waiting)
    seen: set[State] = set()
    while waiting and len(seen) < tries:
        state = heapq.heappop(waiting)[-1]
        if state in seen:
            continue
        seen.add(state)
        reached = progress(state)
        if reached is None:
            yield state
            continue
        for each in neighbours(state):
            heapq.heappush(waiting, (-reached, cost(each), next(order), each))
