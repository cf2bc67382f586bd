"""Refusing a call that can't fit in this machine's memory, before its tensors are made."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

from opsweep.errors import Unsupported
from opsweep.ops import Op
from opsweep.ops.call import as_outputs
from opsweep.ops.deferred import torch
from opsweep.ops.operand import Shape

_BYTES_AN_ELEMENT = 12
"""The least for an operand or a result: once as float32, and once as float64."""


@cache
def machine_memory() -> int:
    """In bytes. A container's limit counts."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", file).read_text()))
    return min(limits)


def check_footprint(op: Op, shapes: Sequence[Shape], kwargs: Mapping[str, Any]) -> None:
    """`shapes` are the operands', without `grad`."""
    room, elements = machine_memory() // _BYTES_AN_ELEMENT, sum(map(math.prod, shapes))
    if op.forward:  # each operand has a gradient, and `grad` is as large as the forward result
        op, elements = op.forward, 2 * elements
    if op.expression and elements <= room:
        keywords = {name: value for name, value in kwargs.items() if name in op.keywords}
        # Asking torch takes seconds the first time.
        if elements + _most_results(op, shapes, keywords) > room:
            elements += _results(op, shapes, keywords)
    if elements > room:
        raise Unsupported(
            f"{op.name} on {' and '.join(str(list(shape)) for shape in shapes)} needs at least "
            f"{elements * _BYTES_AN_ELEMENT // 10**9:,} GB with its results and float64 reference; "
            f"this machine has {machine_memory() / 10**9:,.1f} GB"
        )


def _most_results(op: Op, shapes: Sequence[Shape], keywords: Mapping[str, Any]) -> int:
    """A bound on the results' elements. Only a keyword, as in `repeat`, makes a size that no operand has."""
    if op.name == "outer":
        return math.prod(map(math.prod, shapes))
    widest = math.prod(max(1, *sizes) for sizes in zip_longest(*map(reversed, shapes), fillvalue=1))
    growth = 1
    for value in () if op.elementwise else {**op.keywords, **keywords}.values():
        for each in value if isinstance(value, list | tuple) else [value]:
            if isinstance(each, int):
                growth *= 1 + max(each, 0)
    return 2 * widest * growth


def _results(op: Op, shapes: Sequence[Shape], keywords: Mapping[str, Any]) -> int:
    # Operands that don't suit the op are refused later, for that reason.
    with suppress(RuntimeError, IndexError, TypeError, ValueError, AssertionError):
        if op.elementwise:
            return math.prod(torch.broadcast_shapes(*shapes))
        empty = [torch.empty(shape, device="meta") for shape in shapes[: len(op.operands)]]
        return sum(each.numel() for each in as_outputs(op.function(*empty, **keywords)))
    return 0
