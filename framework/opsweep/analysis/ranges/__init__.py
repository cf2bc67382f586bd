"""The input ranges in which an op meets a threshold."""

from typing import Any

from opsweep.analysis.ranges.records import WorkingRange
from opsweep.analysis.subject import TIMEOUT, Setup, Subject, for_dtypes, measure
from opsweep.formats import get_format
from opsweep.isolation import Template

__all__ = ["WorkingRange", "working_ranges"]

USUAL_DTYPES = ("float32", "bfloat16", "float16", "bfloat8_b", "bfloat4_b")


def working_ranges(
    template: Template,
    subject: Subject,
    dtypes: tuple[str, ...] = (),
    *,
    operand: str | None = None,
    seeds: int = 3,
    timeout: float = TIMEOUT,
) -> list[WorkingRange]:
    """For each dtype, every range that works, lowest first; or one record without bounds, that says why.

    A range is that of all inputs, or of `operand` while the others keep their usual ones.
    """

    def of(dtype: str) -> list[WorkingRange]:
        return measure(template, subject, _search, get_format(dtype).name, operand, seeds, timeout=timeout)

    return [each for found in for_dtypes(of, dtypes, USUAL_DTYPES) for each in found]


def _search(setup: Setup, *arguments: Any) -> list[WorkingRange]:
    from opsweep.analysis.ranges.search import find_ranges

    return find_ranges(setup, *arguments)
