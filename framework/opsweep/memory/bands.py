"""The guard bands on each side of a buffer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from opsweep.memory.poison import poisoned

BEFORE, AFTER = 1024, 16384
"""In bytes. Both are multiples of every alignment that torch gives."""
LARGEST = 2**30
"""A larger buffer gets no bands and no poison: it may be a reserve that the kernel never touches."""


class Breach(NamedTuple):
    address: int
    size: int
    before: Tensor
    """For each byte of the band, whether it has changed."""
    after: Tensor


def breach(address: int, size: int, bands: Sequence[Tensor], poison: int) -> Breach:
    """What has changed in the bytes before and after a buffer. It mends them for the next call."""
    changed = []
    for band in bands:
        fresh = poisoned(band.shape, torch.uint8, poison, band.device)
        changed.append((band != fresh).cpu())
        band.copy_(fresh)
    return Breach(address, size, *changed)
