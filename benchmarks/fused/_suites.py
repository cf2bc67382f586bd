"""What the sweeps here share: dtypes, distributions, the two suites, and where a fault can't apply."""

from collections.abc import Callable

import torch

DTYPES = [torch.float32, torch.bfloat16, torch.float16]
SPREADS = {"narrow": 0.02, "normal": 1.0, "broad": 3.0, "wide": 30.0}


def draw(values: str, dtype: torch.dtype, *shape: int) -> torch.Tensor:
    if values == "positive":
        return torch.rand(shape).to(dtype)
    return (torch.randn(shape) * SPREADS[values]).to(dtype)


def suites(axes: dict, sound: dict, faulty: dict) -> dict:
    return {"sound": {**axes, "variant": list(sound)}, "faulty": {**axes, "variant": list(faulty)}}


def only_where(**conditions: Callable[[dict], bool]) -> Callable[[dict], tuple[bool, str]]:
    """An `invalidate_vector` that keeps each named variant to the vectors that meet its condition."""

    def invalidate_vector(vector: dict) -> tuple[bool, str]:
        condition = conditions.get(vector["variant"])
        return condition is not None and not condition(vector), "this fault can't occur here"

    return invalidate_vector


def is_float32(vector: dict) -> bool:
    return vector["dtype"] == torch.float32


def is_16_bit(vector: dict) -> bool:
    return not is_float32(vector)


def ragged(size: str, block: int) -> Callable[[dict], bool]:
    return lambda vector: vector[size] % block != 0
