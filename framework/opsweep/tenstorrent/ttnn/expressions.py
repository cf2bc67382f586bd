"""Arguments of TT-NN calls as data, so that a run and its repro make the same call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opsweep.errors import Unsupported
from opsweep.values import Codec, codec_for
from opsweep.values.source import call_arguments, literal


def codec() -> Codec:
    found = codec_for("ttnn")
    assert found is not None
    return found


@dataclass(frozen=True)
class Tensor:
    """An operand, once it is on the device."""

    variable: str
    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"tt_{self.variable}"


@dataclass(frozen=True)
class Value:
    """A TT-NN constant or config, as a payload of its codec."""

    payload: Any

    def __repr__(self) -> str:
        return codec().source(self.payload)


def value_of(thing: Any, what: str) -> Value:
    """One of TT-NN's own objects."""
    if known := codec().encode(thing):
        return Value(known[1])
    raise Unsupported(f"this {what} has experimental settings; pass it in a module's own `run`")


@dataclass(frozen=True)
class ByChip:
    """A value that differs on Wormhole. A repro doesn't know its chip until it runs."""

    wormhole: Value
    other: Value

    def __repr__(self) -> str:
        return f'{self.wormhole} if ttnn.get_arch_name() == "wormhole_b0" else {self.other}'

    def here(self) -> Value:
        import ttnn

        return self.wormhole if ttnn.get_arch_name() == "wormhole_b0" else self.other


@dataclass(frozen=True)
class Invocation:
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def resolve(self, tensors: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        def real(value: Any) -> Any:
            if isinstance(value, Tensor):
                return tensors[value.variable]
            if isinstance(value, ByChip):
                value = value.here()
            if isinstance(value, Value):
                return codec().decode(value.payload)
            return list(map(real, value)) if isinstance(value, list) else value

        return real(list(self.args)), {name: real(value) for name, value in self.keywords.items()}

    def source(self) -> str:
        return ", ".join(call_arguments(list(map(literal, self.args)), self.keywords))


def invoke(*args: Any, **keywords: Any) -> Invocation:
    return Invocation(args, keywords)
