"""Arguments of TT-NN calls as data, so that a run and its repro make the same call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class Invocation:
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    def resolve(self, tensors: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        def real(value: Any) -> Any:
            if isinstance(value, Tensor):
                return tensors[value.variable]
            if isinstance(value, Value):
                return codec().decode(value.payload)
            return list(map(real, value)) if isinstance(value, list) else value

        return real(list(self.args)), {name: real(value) for name, value in self.keywords.items()}

    def source(self) -> str:
        return ", ".join(call_arguments(list(map(literal, self.args)), self.keywords))


def invoke(*args: Any, **keywords: Any) -> Invocation:
    return Invocation(args, keywords)
