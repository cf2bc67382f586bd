"""Where a tensor lies on a chip, whether it may lie there, and whether it fits."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from opsweep.errors import InputError, Unsupported, unknown
from opsweep.formats import Format

TILE = 32
_STRATEGIES = ("dram", "l1", "height_sharded", "width_sharded", "block_sharded")
_FIELDS = ("strategy", "grid", "shard_shape", "orientation")
_ORIENTATIONS = ("row_major", "col_major")


class Chip(Struct, frozen=True):
    """What a module's `run` gets as its `device`."""

    arch: str
    grid: tuple[int, int]
    """The rows and columns of cores that ops can use. Each core is a bank of L1."""
    l1_bank_bytes: int
    dram_banks: int
    dram_bank_bytes: int
    dram_alignment: int


_L1_RESERVED, _DRAM_RESERVED, _L1_ALIGNMENT = 105_824, 1_048_640, 16
CHIPS = {
    chip.arch: chip
    for chip in (
        Chip("wormhole_b0", (8, 8), 1464 * 1024 - _L1_RESERVED, 12, 2**30 - _DRAM_RESERVED, 32),
        Chip("blackhole", (10, 13), 1536 * 1024 - _L1_RESERVED, 8, 4080 * 2**20 - _DRAM_RESERVED, 64),
    )
}


def chip_named(name: str) -> Chip:
    known = str(name).strip().lower()
    known = {"cpu": "wormhole_b0", "wormhole": "wormhole_b0"}.get(known, known)
    if known not in CHIPS:
        raise unknown("device", name, CHIPS, "for the tensix backend")
    return CHIPS[known]


class MemoryConfig(Struct, frozen=True):
    strategy: str = "dram"
    grid: tuple[int, int] | None = None
    """Rows and columns of cores. None for the whole chip."""
    shard_shape: tuple[int, int] | None = None
    """None for the smallest shards that the grid can hold the tensor in."""
    orientation: str = "row_major"

    def for_any_shape(self) -> "MemoryConfig":
        return MemoryConfig(self.strategy, self.grid, None, self.orientation)


def parse_memory_config(value: Any) -> MemoryConfig:
    """Read a `memory_config` axis: a strategy's name, a dict of the fields, or TT-NN's own object."""
    if value is None:
        return MemoryConfig()
    if hasattr(value, "memory_layout"):
        value = _fields_of_ttnn(value)
    if isinstance(value, str):
        value = {"strategy": value}
    if not isinstance(value, Mapping) or "strategy" not in value:
        raise InputError(f"a memory config is one of {', '.join(_STRATEGIES)}, or a dict with a strategy")
    for field in value:
        if field not in _FIELDS:
            raise unknown("field", field, _FIELDS, "in a memory config")
    strategy = _choice("memory strategy", value["strategy"], _STRATEGIES)
    if not strategy.endswith("_sharded") and len(value) > 1:
        raise InputError(f"a tensor in {strategy} is not sharded, so it takes no other field")
    orientation = _choice("orientation", value.get("orientation", "row_major"), _ORIENTATIONS)
    return MemoryConfig(strategy, _pair(value, "grid"), _pair(value, "shard_shape"), orientation)


def _fields_of_ttnn(config: Any) -> dict[str, Any]:
    if not config.is_sharded():
        return {"strategy": config.buffer_type.name}
    fields: dict[str, Any] = {"strategy": config.memory_layout.name}
    if spec := config.shard_spec:
        cores = spec.grid.bounding_box().grid_size()
        fields |= {
            "grid": (cores.y, cores.x),
            "shard_shape": spec.shape,
            "orientation": spec.orientation.name,
        }
    return fields


def _choice(what: str, value: object, choices: tuple[str, ...]) -> str:
    name = str(value).strip().lower()
    for spelling in (name, f"{name}_sharded"):
        if spelling in choices:
            return spelling
    raise unknown(what, value, choices)


def parse_pair(value: Any, name: str) -> tuple[int, int]:
    match value:
        case [int(rows), int(columns)] if rows > 0 and columns > 0:
            return rows, columns
    raise InputError(f"{name} is two positive integers, rows and columns, not {value!r}")


def _pair(fields: Mapping[str, Any], name: str) -> tuple[int, int] | None:
    return None if fields.get(name) is None else parse_pair(fields[name], name)


def _pieces(size: int, piece: int) -> int:
    return -(-size // piece)


def _round_up(size: int, unit: int) -> int:
    return _pieces(size, unit) * unit


class Memory:
    """A chip's allocator. As on a card, a buffer takes the same addresses in every bank."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._used = {"DRAM": 0, "L1": 0}

    def allocate(
        self, name: str, shape: tuple[int, ...], form: Format, tiled: bool, config: MemoryConfig
    ) -> None:
        """Raises `Unsupported` for shards that TT-NN refuses, and its error for a tensor that doesn't fit."""
        chip, (height, width) = self._chip, _stored_size(shape, tiled)
        if not height * width:
            return
        if config.strategy == "dram":
            kind, banks, room, alignment = "DRAM", chip.dram_banks, chip.dram_bank_bytes, chip.dram_alignment
        else:
            kind, banks, room, alignment = "L1", math.prod(chip.grid), chip.l1_bank_bytes, _L1_ALIGNMENT
        sharded, rows, columns = config.strategy.endswith("_sharded"), height, width
        if sharded:
            rows, columns = shard_shape(config, shape, tiled, chip, name)
            banks = _pieces(height, rows) * _pieces(width, columns)
        # A page is a tile, or a row of a tensor or of its shard.
        pages, elements = (rows * columns // TILE**2, TILE**2) if tiled else (rows, columns)
        page = _round_up(int(elements * form.bits) // 8, alignment)
        each = page * (pages if sharded else _pieces(pages, banks))
        used = self._used[kind]
        if used + each > room:
            raise RuntimeError(
                f"Out of Memory: Not enough space to allocate {page * pages * (banks if sharded else 1)} B "
                f"{kind} buffer across {banks} banks for {name}: each bank would hold {each} B more, "
                f"and has {room - used} B free of {room} B"
            )
        self._used[kind] += each


def _stored_size(shape: tuple[int, ...], tiled: bool) -> tuple[int, int]:
    """The height and width of the tensor as one matrix, padding included."""
    *outer, height, width = (1, 1, *shape)
    unit = TILE if tiled else 1
    return math.prod(outer) * _round_up(height, unit), _round_up(width, unit)


def shard_shape(
    config: MemoryConfig, shape: tuple[int, ...], tiled: bool, chip: Chip, name: str = "the tensor"
) -> tuple[int, int]:
    """The rows and columns of one shard. Raises `Unsupported` for shards that TT-NN refuses."""

    def refuse(reason: str) -> Unsupported:
        return Unsupported(f"{name} can't be {config.strategy.replace('_', ' ')}: {reason}")

    rows, columns = config.grid or chip.grid
    if rows > chip.grid[0] or columns > chip.grid[1]:
        raise refuse(f"the grid is {rows}x{columns}, and {chip.arch} has {chip.grid[0]}x{chip.grid[1]} cores")
    down, across = {
        "height_sharded": (rows * columns, 1),
        "width_sharded": (1, rows * columns),
        "block_sharded": (rows, columns) if config.orientation == "row_major" else (columns, rows),
    }[config.strategy]
    (height, width), unit = _stored_size(shape, tiled), TILE if tiled else 1
    high, wide = config.shard_shape or (
        _round_up(_pieces(height, down) or 1, unit),
        _round_up(_pieces(width, across) or 1, unit),
    )
    if high % unit or wide % unit:
        raise refuse(f"a shard of {high}x{wide} is not whole tiles")
    if config.strategy == "height_sharded" and wide != width:
        raise refuse(f"a shard must be as wide as the stored tensor, {width}, not {wide}")
    if config.strategy == "width_sharded" and high != height:
        raise refuse(f"a shard must be as high as the stored tensor, {height}, not {high}")
    for way, needed, cores in (
        ("height", _pieces(height, high), down),
        ("width", _pieces(width, wide), across),
    ):
        if needed > cores:
            raise refuse(f"its {way} takes {needed} shards, and the grid has room for {cores}")
    return high, wide
