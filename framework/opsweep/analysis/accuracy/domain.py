"""The values of a format in rising order, found by rank. NaNs lie beyond the infinities."""

import math
from bisect import bisect_left, bisect_right

import numpy as np
import torch
from torch import Tensor

from opsweep.analysis.accuracy import loops
from opsweep.formats import Format


class Domain:
    def __init__(self, form: Format) -> None:
        self._form, self._half = form, 2 ** (int(form.bits) - 1)
        self.ranks = range(2 * self._half)
        if form.bits == 32:
            nans = 2 ** (form.precision - 1) - 1
            self._table, self.numbers = None, self.ranks[nans:-nans]
            return
        signed = torch.arange(-self._half, self._half)
        bits = torch.where(signed < 0, signed ^ (self._half - 1), signed)
        bits = bits.to(torch.int16 if form.bits == 16 else torch.int8)
        # A format without a negative zero has its NaN in that place.
        nan = bits.view(form.torch_dtype).double().isnan()
        below, numbers, above = bits[nan & (signed < 0)], bits[~nan], bits[nan & (signed >= 0)]
        self._table = torch.cat([below, numbers, above]).view(form.torch_dtype)
        self._exact = self._table.double()
        self.numbers = range(len(below), len(below) + len(numbers))

    def value(self, rank: int) -> float:
        if self._table is None:
            return float(loops.float32_at(rank))
        return float(self._exact[rank])

    def nearest(self, number: float) -> float:
        """A finite number stays finite."""
        values = [self.value(rank) for rank in self.numbers[max(0, self._below(number) - 1) :][:2]]
        if math.isinf(number):
            return min(values) if number < 0 else max(values)
        return min(values, key=lambda value: (math.isinf(value), abs(value - number)))

    def between(self, low: float, high: float) -> range:
        """From the value nearest `low` to the one nearest `high`. Zero stands for both zeros."""
        stop = bisect_right(self.numbers, self.nearest(high), key=self.value)
        return self.numbers[self._below(self.nearest(low)) : stop]

    def _below(self, number: float) -> int:
        return bisect_left(self.numbers, number, key=self.value)

    def specials(self) -> dict[str, int]:
        """The ranks of those that the format has, by name."""
        form, found = self._form, {}
        sizes = {"0": 0.0, "subnormal": form.tiny * form.eps, "tiny": form.tiny, "1": 1.0, "max": form.max}
        for name, size in (sizes | {"inf": math.inf}).items():
            for mark, value in (("+", size), ("-", -size)):
                for rank in self.between(value, value):
                    if self.value(rank).hex() == value.hex():
                        found[f"{mark}{name}"] = rank
        above = self.ranks[self.numbers.stop :]
        return found | {"NaN": above[len(above) // 2] if above else 0}

    def write(self, ranks: range, stored: Tensor, exact: Tensor) -> None:
        """Each value into a row of both tensors. `exact` is float64."""
        if self._table is not None:
            stored.copy_(self._table[ranks.start : ranks.stop, None])
            exact.copy_(self._exact[ranks.start : ranks.stop, None])
        elif stored.shape[1] == 1:
            loops.write_float32(ranks.start, stored.numpy().ravel(), exact.numpy().ravel())
        else:
            single, double = np.empty(len(ranks), np.float32), np.empty(len(ranks))
            loops.write_float32(ranks.start, single, double)
            stored.copy_(torch.from_numpy(single)[:, None])
            exact.copy_(torch.from_numpy(double)[:, None])
