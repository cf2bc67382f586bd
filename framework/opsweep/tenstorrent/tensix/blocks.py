"""How TT-NN cuts a matmul's K into blocks. With a 16-bit accumulator, that changes the result."""

import math
from typing import NamedTuple

from opsweep.errors import Unsupported
from opsweep.formats import FORMATS
from opsweep.ops.call import Plan
from opsweep.tenstorrent.tensix.memory import TILE, Chip, parse_memory_config, shard_shape
from opsweep.tenstorrent.tensix.settings import MATMULS, Settings, factors, parse_block_width, parse_grid


class Blocks(NamedTuple):
    """As `unit_matmul` takes them."""

    block: int
    in_l1: bool
    spilled: int = 0


def tiles(size: int) -> int:
    return -(-size // TILE)


def blocks_of(plan: Plan, chip: Chip, settings: Settings) -> Blocks:
    if plan.op.name not in MATMULS:
        return Blocks(2, settings.packer_l1_acc)
    a = factors(plan)[0]
    depth, width = tiles(math.prod(a.shape[-1:])), _width(plan, chip)
    if depth % width:
        raise Unsupported(f"in0_block_w is {width}, which doesn't divide the {depth} tiles of K")
    in_l1 = settings.packer_l1_acc and depth > width
    form = FORMATS[plan.output_dtype or a.dtype]
    return Blocks(width, in_l1, form.precision if form.is_block and not settings.fp32_dest_acc_en else 0)


def _width(plan: Plan, chip: Chip) -> int:
    """`in0_block_w`. TT-NN narrows it further if L1 is short."""
    (a, b), options = factors(plan), plan.options
    if "program_config" in options:
        config = options["program_config"]
        if (width := parse_block_width(config)) is None:
            raise Unsupported(f"ttnn.{plan.op.name} takes no {type(config).__name__}")
        return width
    (*batch, rows, depth), columns = (1, 1, *a.shape), b.shape[-1] if len(b.shape) > 1 else 1
    rows, depth, columns = (max(tiles(each), 1) for each in (rows, depth, columns))
    if (memory := parse_memory_config(a.memory_config)).strategy.endswith("_sharded"):
        shard = shard_shape(memory, a.shape, True, chip)
        return math.gcd(shard[1] // TILE, depth)
    if "core_grid" in options:
        grid = parse_grid(options["core_grid"])
        if grid[0] > chip.grid[0] or grid[1] > chip.grid[1]:
            raise Unsupported(f"{chip.arch} has only {chip.grid[0]}x{chip.grid[1]} cores")
        if math.prod(b.shape[:-2]) > 1:
            return 1
        is_narrow = min(rows, depth, columns) == 1 or _is_long(rows * math.prod(batch), columns)
        most = -(-depth // math.prod(grid)) if is_narrow else 4
        return max(each for each in range(1, most + 1) if depth % each == 0)
    in_dram = all(parse_memory_config(each.memory_config).strategy == "dram" for each in (a, b))
    if _is_long(rows, columns) or (in_dram and min(rows, columns) == 1):
        return 2 - depth % 2
    if not in_dram:
        return depth
    return 1 if depth % chip.grid[1] else depth // chip.grid[1]


def _is_long(rows: int, columns: int) -> bool:
    return max(rows, columns) // max(min(rows, columns), 1) > 8
