"""A test's `args-gen`: the dtypes, layouts, buffers and op arguments to choose from, for given shapes.

tt-metal draws shapes, choices and data seeds from one `random` stream that starts at seed 0. The
generators here use up that stream as its own do, so a file gives the shapes and seeds that it gave there.
What tt-metal draws from unseeded torch and NumPy comes from a second stream.
"""

import math
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, permutations, product
from random import Random
from typing import Any, NamedTuple

from opsweep.errors import InputError
from opsweep.tenstorrent.ttmetal.yaml_sweeps.config import (
    BUFFERS,
    DTYPES,
    LAYOUTS,
    Placement,
    Test,
    missing,
    names,
)
from opsweep.tenstorrent.ttmetal.yaml_sweeps.shapes import Shape

MAX_CHOICES = 100_000
_TILE = 32


class Input(NamedTuple):
    dtype: str
    layout: str
    buffer: str


class Setup(NamedTuple):
    inputs: tuple[Input, ...]
    output_buffer: str


class Draws(NamedTuple):
    shapes: list[Shape]
    shared: Random
    own: Random


Choice = tuple[Setup, dict[str, Any]]
_Generator = Callable[[list[Setup], Draws], Iterable[Choice]]


def _bfloat16(value: float) -> float:
    (bits,) = struct.unpack("I", struct.pack("f", value))
    return float(struct.unpack("f", struct.pack("I", (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000))[0])


def _each(draw: Callable[[Draws], dict[str, Any]]) -> _Generator:
    return lambda setups, draws: ((setup, draw(draws)) for setup in setups)


def _uniform(low: float, high: float, *keywords: str) -> _Generator:
    return _each(lambda draws: {name: _bfloat16(draws.own.uniform(low, high)) for name in keywords})


def _signed(low: float, high: float, name: str) -> _Generator:
    return _each(lambda draws: {name: _bfloat16(draws.own.uniform(low, high)) * draws.own.choice([-1, 1])})


def _whole(low: int, high: int, name: str) -> _Generator:
    return _each(lambda draws: {name: draws.own.randrange(low, high)})


def _bounds(size: float) -> _Generator:
    def draw(draws: Draws) -> dict[str, Any]:
        low, high = sorted(_bfloat16(draws.own.uniform(-size, size)) for _ in range(2))
        return {"low": low, "high": high}

    return _each(draw)


def _either(name: str, *values: Any) -> _Generator:
    return lambda setups, _draws: ((setup, {name: value}) for setup in setups for value in values)


def _last_dims(both: bool) -> _Generator:
    def draw(draws: Draws) -> dict[str, Any]:
        last = len(draws.shapes[0]) - 1
        pair = [(last, last - 1)] if both and last in (2, 3) else []
        return {"dim": draws.own.choice([(last,), (last - 1,), *pair])}

    return _each(draw)


def _interleave(*dims: int) -> _Generator:
    return _each(lambda draws: {"repeat": draws.own.randrange(1, 5), "dim": draws.own.choice(dims)})


def _coefficients(draws: Draws) -> dict[str, Any]:
    return {"coeffs": [_bfloat16(draws.own.uniform(-100, 100)) for _ in range(draws.own.randint(1, 10))]}


def _concat(draws: Draws) -> dict[str, Any]:
    pairs = enumerate(zip(*draws.shapes[:2], strict=False))
    differing = [dim for dim, sizes in pairs if len(set(sizes)) > 1]
    return {"dim": differing[-1] if differing else draws.shared.randrange(len(draws.shapes[0]))}


def _split(draws: Draws) -> dict[str, Any]:
    shape = draws.shapes[0]
    dim = draws.shared.randrange(-len(shape), len(shape))
    return {"dim": dim, "split_size": draws.shared.randint(1, max(shape[dim] // 2, 1))}


def _permute(setups: list[Setup], draws: Draws) -> Iterator[Choice]:
    shape = draws.shapes[0]
    for dims, setup in product(permutations(range(len(shape))), setups):
        if setup.inputs[0].layout == "TILE" or shape[dims[-1]] % 2 == 0:
            yield setup, {"permute_dims": dims}


def _factorings(volume: int, rank: int) -> Iterator[tuple[int, ...]]:
    if rank == 1:
        yield (volume,)
        return
    small = [factor for factor in range(1, math.isqrt(volume) + 1) if volume % factor == 0]
    for last in sorted({*small, *(volume // factor for factor in small)}):
        yield from ((*rest, last) for rest in _factorings(volume // last, rank - 1))


def _reshape(setups: list[Setup], draws: Draws) -> Iterator[Choice]:
    shape = draws.shapes[0]
    if not 2 <= len(shape) <= 4 or math.prod(shape) > 2**31:
        raise InputError(f"gen_reshape_args takes 2 to 4 dimensions and up to 2**31 elements, not {shape}")
    targets = list(_factorings(math.prod(shape), len(shape)))
    draws.shared.shuffle(targets)
    tiled = (dims for dims in targets if dims[-2] % _TILE == dims[-1] % _TILE == 0)
    return ((setup, {"reshape_dims": dims}) for dims in islice(tiled, 3) for setup in setups)


def _pad(setups: list[Setup], draws: Draws) -> Iterator[Choice]:
    if len(shape := draws.shapes[0]) != 4:
        raise InputError(f"gen_pad_args takes 4 dimensions, not {shape}")
    for setup in setups:
        tiled = setup.inputs[0].layout == "TILE"
        room = zip(shape, (10, 10, 64, 64), (1, 1, _TILE, _TILE) if tiled else (1, 1, 1, 2), strict=True)
        padded = [
            -(-draws.shared.randint(size, size + most - tiled) // step) * step for size, most, step in room
        ]
        value = _bfloat16(draws.shared.uniform(-100, 100))
        yield setup, {"output_tensor_shape": padded, "input_tensor_start": [0] * 4, "pad_value": value}


_PLAIN = _each(lambda _draws: {})
_DEFAULT = "default_dtype_layout_device"
_NORMS = ("layernorm_args", "rmsnorm_args")
_GENERATORS: dict[str, _Generator] = {
    **dict.fromkeys(("dtype_layout_device", _DEFAULT, *_NORMS), _PLAIN),
    "scalar_args": _uniform(-100, 100, "scalar"),
    "scalar_symmetric_args": _signed(0.01, 100, "scalar"),
    "addalpha_args": _uniform(-100, 100, "alpha"),
    "subalpha_args": _uniform(-100, 100, "alpha"),
    "elu_args": _uniform(-10, 10, "alpha"),
    "celu_args": _signed(0.01, 10, "alpha"),
    "leaky_relu_args": _uniform(0, 100, "negative_slope"),
    "relu_max_args": _uniform(0, 100, "upper_limit"),
    "relu_min_args": _uniform(0, 100, "lower_limit"),
    "shrink_args": _uniform(0, 100, "_lambda"),
    "bias_gelu_unary_args": _uniform(0, 100, "bias"),
    "logit_args": _uniform(-10, 0.99, "eps"),
    "softplus_args": _uniform(-100, 100, "beta", "threshold"),
    "threshold_args": _uniform(-100, 100, "threshold", "value"),
    "power_fp_args": _uniform(0, 10, "exponent"),
    "power_args": _whole(0, 10, "exponent"),
    "polygamma_args": _whole(1, 10, "k"),
    "logical_immediate_args": _whole(0, 100, "immediate"),
    "clip_args": _bounds(100),
    "hardtanh_args": _bounds(10),
    "polyval_args": _each(_coefficients),
    "isclose_args": _each(lambda _: {"rtol": _bfloat16(1e-7), "atol": _bfloat16(1e-9), "equal_nan": False}),
    "rop_args": _each(lambda draws: {"factor": draws.shared.uniform(0.1, 10)}),
    "fmod_args": _each(lambda draws: {"value": draws.shared.randint(-100, 100) + 0.5}),
    "floor_args": _each(lambda draws: {"value": draws.shared.uniform(-1, 10) + 0.5}),
    "div_no_nan_args": _each(lambda draws: {"value": draws.shared.uniform(-1, 10)}),
    "bitwise_args": _each(lambda draws: {"value": [draws.shared.randint(-1, 10) for _ in range(5)][-1]}),
    "fast_and_approx_args": _either("fast_and_approx", True, False),
    "glu_args": _either("dim", -1),
    "geglu_args": _either("dim", -1),
    "dim_args": _last_dims(both=True),
    "min_max_dim_args": _last_dims(both=False),
    "argmax_args": _each(lambda draws: {"dim": draws.shared.choice([len(draws.shapes[0]) - 1, None])}),
    "repeat_args": _each(lambda draws: {"shape": [draws.own.randint(1, 2) for _ in draws.shapes[0]]}),
    "repeat_interleave_args": _interleave(0, 2),
    "ttnn_repeat_interleave_args": _interleave(0),
    "concat_args": _each(_concat),
    "split_args": _each(_split),
    "permute_args": _permute,
    "reshape_args": _reshape,
    "pad_args": _pad,
}


class Chooser:
    def __init__(self, test: Test) -> None:
        self._kind = test.args_gen.removeprefix("gen_")
        if self._kind not in _GENERATORS:
            raise missing("args-gen", test.args_gen, [f"gen_{name}" for name in _GENERATORS])
        self._sanitize = test.sanitize_args or self._kind in (*_NORMS, "repeat_args")
        self._inputs = list(map(_inputs, test.args.inputs or [test.args] * test.shape.num_shapes))
        self._outputs = names(test.args.out_buffer_type, "out-buffer-type", BUFFERS)

    def choices(self, draws: Draws) -> list[Choice]:
        found = list(islice(_GENERATORS[self._kind](self._setups(draws.shapes), draws), MAX_CHOICES + 1))
        if len(found) > MAX_CHOICES:
            raise InputError(f"its args have more than {MAX_CHOICES:,} combinations")
        return found

    def _setups(self, shapes: list[Shape]) -> list[Setup]:
        if self._kind == _DEFAULT:
            inputs = (Input("BFLOAT16", LAYOUTS[_fills_tiles(shape)], "DRAM") for shape in shapes)
            return [Setup(tuple(inputs), "DRAM")]
        if len(shapes) > len(self._inputs):
            raise InputError(f"it has {len(shapes)} shapes, but args for {len(self._inputs)} input(s)")
        allowed = [
            [each for each in listed if not self._sanitize or self._fits(each, shape)]
            for shape, listed in zip(shapes, self._inputs, strict=False)
        ]
        setups = (Setup(inputs, output) for output in self._outputs for inputs in product(*allowed))
        return list(islice(setups, MAX_CHOICES + 1))

    def _fits(self, given: Input, shape: Shape) -> bool:
        if given.layout == "TILE":
            return _fills_tiles([_TILE, *shape] if self._kind in _NORMS else shape)
        return given.dtype != "BFLOAT8_B" and (given.buffer == "SYSTEM_MEMORY" or shape[-1] % 2 == 0)


def _fills_tiles(shape: Shape) -> bool:
    return len(shape) > 1 and shape[-2] % _TILE == shape[-1] % _TILE == 0


def _inputs(placement: Placement) -> list[Input]:
    axes = (
        names(placement.data_type, "data-type", DTYPES),
        names(placement.data_layout, "data-layout", LAYOUTS),
        names(placement.buffer_type, "buffer-type", BUFFERS),
    )
    return list(map(Input._make, product(*axes)))
