"""One output at each stage of its making, and what its elements show."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from opsweep.analysis.explain.patterns import find_patterns
from opsweep.analysis.explain.records import Block, Cause, Element, Stage
from opsweep.comparison import Criteria, elementwise_errors
from opsweep.formats import Format
from opsweep.model import Comparison

_WORST_SHOWN = 5
_ENOUGH = 12
"""In fewer elements than this, a model may fit a kernel's error by chance."""
Index = tuple[int, ...]


def _array(tensor: Tensor) -> np.ndarray:
    return np.atleast_1d(tensor.double().numpy())


class Evidence:
    """`exact` is the reference on the stored inputs. `unpadded` and `perfect` are a perfect kernel's
    stored result without and with the tile's padding. `sources` is each input as drawn, with its dtype.
    """

    def __init__(
        self,
        form: Format,
        rounding: str,
        expected: Tensor,
        exact: Tensor,
        unpadded: Tensor,
        perfect: Tensor,
        got: Tensor,
        inputs: Mapping[str, Tensor],
        sources: Mapping[str, tuple[Tensor, str]] | None = None,
        noise: Tensor | None = None,
    ) -> None:
        self.form, self.rounding = form, rounding
        self.stages = tuple(map(_array, (expected, exact, unpadded, perfect, got)))
        self.expected, self.exact, self.unpadded, self.perfect, self.got = self.stages
        self.noise = 0.0 if noise is None else _array(noise)
        try:
            self.inputs = {name: self._spread(each) for name, each in inputs.items()}
            self.sources = {
                name: (self._spread(each), dtype) for name, (each, dtype) in (sources or {}).items()
            }
        except ValueError:  # The op is not elementwise, so no one input is behind an element.
            self.inputs, self.sources = {}, {}
        # Integers above 2**53 are equal as float64.
        whole = not (expected.is_floating_point() or got.is_floating_point())
        self._unequal = np.atleast_1d((expected.long() != got.long()).numpy()) if whole else None

    def _spread(self, tensor: Tensor) -> np.ndarray:
        return np.broadcast_to(_array(tensor), self.got.shape)

    def change(self, before: np.ndarray, after: np.ndarray) -> tuple[float, int]:
        """As `Stage` has them: `error` and `non_finite`."""
        held = np.logical_and.reduce([np.isfinite(each) for each in self.stages[:-1]])
        finite, size = np.isfinite(before) & np.isfinite(after), _norm(self.expected[held])
        change = _norm(after[held & finite] / 2 - before[held & finite] / 2) * 2
        return change / size if size else float(change > 0), int((~(finite | _same(before, after))).sum())

    def changes(self) -> list[tuple[float, int]]:
        """For each source of error."""
        return [self.change(*each) for each in pairwise(self.stages)]

    def is_reproduced_by(self, model: Tensor) -> bool:
        """Whether a model's error is the kernel's, element by element, and not just in size or bias."""
        modelled = _array(model)
        finite = np.isfinite(self.got) & np.isfinite(self.perfect)
        if modelled.shape != self.got.shape or not _same(modelled, self.got)[~finite].all():
            return False
        got, modelled, perfect = self.got[finite], modelled[finite], self.perfect[finite]
        if (got != perfect).sum() < _ENOUGH or not np.isfinite(modelled).all():
            return False
        # Any biased fault resembles another, so what a factor and an offset can explain doesn't count.
        line = np.stack([perfect / (abs(perfect).max() or 1), np.ones_like(perfect)], 1)
        error = got - perfect - line @ np.linalg.lstsq(line, got - perfect, rcond=None)[0]
        rest = got - modelled
        return bool(_norm(rest) <= _norm(error) / 4 and abs(rest).sum() <= abs(error).sum() / 4)

    def is_truncated(self) -> bool:
        """Whether the result is the exact one, rounded toward zero."""
        if not self.form.is_float:
            return False
        with np.errstate(all="ignore"):
            step = elementwise_errors(self.exact, self.got, self.form, self.rounding).step.reshape(
                self.got.shape
            )
            cut = np.where(np.isfinite(self.perfect), np.trunc(self.exact / step) * step, self.perfect)
        telling = ~_same(cut, self.perfect)
        # Rounding inside the kernel may carry a few values over a step.
        return len(np.unique(cut[telling])) >= _ENOUGH and (~_same(cut, self.got)).sum() <= telling.sum() / 20

    def kernel_is_worse(self) -> bool:
        """Whether the kernel adds more error than all the storing does, or NaN of its own."""
        *storing, (own, _) = self.changes()
        invented = np.isnan(self.got) & ~np.isnan(self.perfect) & ~np.isnan(self.exact)
        return own > sum(error for error, _ in storing) or bool(invented.any())

    def findings(self, cause: Cause, criteria: Criteria) -> dict[str, Any]:
        """The fields of an `Explanation` that describe the elements which `cause` spoils."""
        with np.errstate(all="ignore"):
            target = self.exact if cause == "kernel" else self.expected
            wrong, badness = self._wrong(target, cause, criteria)
            patterns = find_patterns(wrong, self.got, target, self.inputs)
        places = np.flatnonzero(wrong)
        places = places[np.argsort(-badness.ravel()[places], kind="stable")[:_WORST_SHOWN]]
        worst = [tuple(map(int, np.unravel_index(each, wrong.shape))) for each in places]
        block, notes = None, []
        if worst and self.form.is_block:
            block = self._block(worst[0])
        if worst and cause == "input_rounding":
            notes = self._input_notes(worst[0])
        if block and cause in ("output_rounding", "padding"):
            notes = self._padding_notes() if cause == "padding" else self._takeover_notes(block)
        elements = tuple(map(self._element, worst))
        return {"patterns": patterns, "notes": tuple(notes), "worst": elements, "block": block}

    def _wrong(self, target: np.ndarray, cause: Cause, criteria: Criteria) -> tuple[np.ndarray, np.ndarray]:
        """Which elements are wrong through `cause`, and how badly."""
        errors = elementwise_errors(target, self.got, self.form, self.rounding)
        error = np.where(np.isfinite(errors.ulps), errors.ulps * errors.step, np.inf)
        if not self.form.is_float:
            return (error > 0 if self._unequal is None else self._unequal), error
        units = np.nan_to_num(error / np.fmax(errors.step, self.noise), nan=np.inf, posinf=np.inf)
        mine = self._touched_by(cause)
        wrong, slight = mine & (units > criteria.worst + 0.5), mine & (units > 0.5)
        # A small error in most elements leaves few of them, or none, past the limit for one.
        if not wrong.any() or (slight.mean() > 0.5 and units.max() < 10):
            wrong = slight if slight.any() or not criteria.bounds_elements else mine & (error > 0)
        return wrong, units if criteria.pcc is None else error

    def _touched_by(self, cause: Cause) -> np.ndarray:
        if cause == "input_rounding":
            outweighed = abs(self.exact - self.expected) < abs(self.perfect - self.exact)
            return ~(_same(self.exact, self.expected) | (outweighed & np.isfinite(self.perfect)))
        if cause == "output_rounding":
            return ~_same(self.unpadded, self.expected)
        return ~_same(self.perfect, self.unpadded if cause == "padding" else self.got)

    def _element(self, index: Index) -> Element:
        inputs = {name: float(each[index]) for name, each in self.inputs.items()}
        got, expected, perfect = (float(each[index]) for each in (self.got, self.expected, self.perfect))
        return Element(index, got, expected, perfect, inputs)

    def _block(self, index: Index) -> Block:
        *row, column = index
        block = self.form.block
        first = column - column % block
        columns = range(first, min(first + block, self.got.shape[-1]))
        return Block(
            (*row, first), block - len(columns), tuple(self._element((*row, each)) for each in columns)
        )

    def _input_notes(self, index: Index) -> list[str]:
        return [
            f"At {list(index)}, {name} was drawn as {drawn[index]:.6g} and is stored as "
            f"{self.inputs[name][index]:.6g}, which moves the exact result from "
            f"{self.expected[index]:.6g} to {self.exact[index]:.6g}."
            for name, (drawn, _) in self.sources.items()
            if drawn[index] != self.inputs[name][index]
        ]

    def _padding_notes(self) -> list[str]:
        width, block = self.got.shape[-1], self.form.block
        return [
            f"The last dimension, {width}, is not a multiple of {block}, so the last {width % block} "
            f"values of each row share an exponent with {-width % block} places of padding. The op runs on "
            "those zeros too, and its result there takes over the exponent."
        ]

    def _takeover_notes(self, block: Block) -> list[str]:
        """Name the element whose result sets the block's exponent, if it wipes out a neighbour."""
        places = [each.index for each in block.elements]
        lost = sum(self.unpadded[each] == 0 and self.exact[each] != 0 for each in places)
        top = max(places, key=lambda each: np.nan_to_num(abs(self.unpadded[each]), nan=np.inf, posinf=np.inf))
        if not lost or self.unpadded[top] == 0:
            return []
        notes = [
            f"The result at {list(top)} is {self.unpadded[top]:.6g}. It takes over the exponent of its "
            f"block, and {lost} of its neighbours become zero."
        ]
        for name, values in self.inputs.items():
            if values[top] == 0:
                drawn, dtype = self.sources.get(name, (values, ""))
                made = f" It was drawn as {drawn[top]:.6g}: storing it in {dtype} created the zero."
                notes.append(f"There, {name} is zero." + (made if drawn[top] else ""))
        if np.isfinite(self.exact[top]) and not np.isfinite(self.unpadded[top]):
            notes.append(f"The exact result there is {self.exact[top]:.6g}: a stored step made it infinite.")
        return notes


def stage(name: Cause, verdict: Comparison, change: tuple[float, int]) -> Stage:
    error, non_finite = change
    return Stage(name, verdict.passed, verdict.pcc, None if non_finite and not error else error, non_finite)


def _norm(values: np.ndarray) -> float:
    largest = float(abs(values).max(initial=0))
    return largest * float(np.linalg.norm(values / largest)) if largest else 0.0


def _same(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    same: np.ndarray = (left == right) | (np.isnan(left) & np.isnan(right))
    return same
