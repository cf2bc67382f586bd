"""Ways to keep only part of a suite's product."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from random import Random

from msgspec import Struct

from opsweep.errors import InputError

Row = tuple[int, ...]
"""A vector, as an index into each axis."""

_SAMPLE_TRIES = 200_000


class Thinning(Struct, frozen=True):
    """At most one of `sample` and `strength` is set. With neither, the suite is kept whole."""

    sample: int | None = None
    strength: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.sample is not None and self.strength is not None:
            raise InputError("choose one of --sample and --pairwise or --strength")
        if min(self.sample or 1, self.strength or 1) < 1 or 0 in (self.sample, self.strength):
            raise InputError("--sample and --strength must be at least 1")

    @classmethod
    def of(
        cls, sample: int | None, strength: int | None, seed: int | None, pairwise: bool = False
    ) -> "Thinning":
        """From options as users give them. A seed counts only where something is thinned."""
        strength = 2 if pairwise and strength is None else strength
        return cls(sample, strength, (seed or 0) if sample or strength else 0)

    def __bool__(self) -> bool:
        return bool(self.sample or self.strength)

    def __str__(self) -> str:
        fields = {"sample": self.sample, "strength": self.strength, "seed": self.seed}
        return ",".join(f"{name}={value}" for name, value in fields.items() if value)

    @classmethod
    def parse(cls, text: str) -> "Thinning":
        return cls(
            **{name: int(value) for name, value in (part.split("=") for part in text.split(",") if part)}
        )


def shuffled_rows(sizes: Sequence[int], random: Random) -> Iterator[Row]:
    """Every row once, in random order, with memory only for those taken so far (a lazy Fisher-Yates)."""
    moved: dict[int, int] = {}
    for last in range(math.prod(sizes) - 1, -1, -1):
        pick = random.randrange(last + 1)
        number = moved.get(pick, pick)
        moved[pick] = moved.pop(last, last)
        row = []
        for size in reversed(sizes):
            number, index = divmod(number, size)
            row.append(index)
        yield tuple(reversed(row))


def sample_rows(sizes: Sequence[int], count: int, valid: Callable[[Row], bool], random: Random) -> list[Row]:
    """Up to `count` valid rows. Fewer come back if the suite has no more, or they are too rare to find."""
    tried = islice(shuffled_rows(sizes, random), max(_SAMPLE_TRIES, 100 * count))
    return sorted(islice(filter(valid, tried), count))
