"""The running totals of a sweep, kept for a fixed number of cells so that memory stays flat.

A *cell* is a run of neighbouring values of the first input, within one power of two, with every value of the
second input if there is one. In a format of 16 bits or fewer, each value has a cell of its own.
"""

import numpy as np
from msgspec import Struct

MAX_CELLS = 2**16
_SAMPLE = np.float64, (4,)
"""Both inputs, the result and the reference."""
CELL = np.dtype(
    [
        ("low", np.float64),
        ("high", np.float64),
        ("values", np.int64),
        # The results that have an error in ULP, because they and their reference are finite in the format.
        ("finite", np.int64),
        ("rounded", np.int64),
        ("total", np.float64),
        ("bias", np.float64),
        ("outward", np.float64),
        # What the results should be.
        ("nans", np.int64),
        ("infinities", np.int64),
        ("subnormals", np.int64),
        ("wrong_nans", np.int64),
        ("wrong_infinities", np.int64),
        ("reversals", np.int64),
        ("worst_ulp", np.float64),
        ("worst", *_SAMPLE),
        ("first_wrong", *_SAMPLE),
        ("reversed_from", *_SAMPLE),
        ("reversed_to", *_SAMPLE),
    ]
)


class Layout(Struct, frozen=True):
    """How the inputs are cut up. A value's *rank* is its place in its format's rising order."""

    ranks: range
    """Of the first input."""
    row: int
    """How many values of the second input go with each of the first. 1 where there is no second."""
    chunk: int
    """How many ranks go into one call of the op."""

    @property
    def size(self) -> int:
        return len(self.ranks) * self.row

    @property
    def width(self) -> int:
        """The ranks in a cell. It is a power of two, and cells start at its multiples."""
        return 1 << ((len(self.ranks) - 1) // MAX_CELLS).bit_length()

    def batches(self, chunks: int) -> list[range]:
        """The ranks in runs of whole cells, each of about this many chunks."""
        start, stop = self.ranks.start, self.ranks.stop
        step = -(-chunks * self.chunk // self.width) * self.width
        edges = [start, *range(start - start % self.width + step, stop, step), stop]
        return list(map(range, edges, edges[1:]))
