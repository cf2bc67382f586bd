"""An elementwise op's error on every input, or on every pair of inputs."""

from collections.abc import Callable

from opsweep.analysis.accuracy.records import Accuracy, Scope
from opsweep.analysis.accuracy.summary import summarise
from opsweep.analysis.accuracy.team import Team
from opsweep.analysis.subject import TIMEOUT, Subject, prepare
from opsweep.errors import InputError
from opsweep.formats import FORMATS, get_format
from opsweep.isolation import Template

__all__ = ["DTYPES", "Accuracy", "accuracy", "check_dtype"]

DTYPES = ("bfloat16", "float16")
"""Those in which a unary op takes a moment. The first is the default."""
_COVERED = [name for name, form in FORMATS.items() if form.kind == "float" and form.bits <= 32]


def check_dtype(dtype: str) -> str:
    """Its usual name."""
    if (name := get_format(dtype).name) not in _COVERED:
        raise InputError(f"accuracy tries every value, so it takes {', '.join(_COVERED)}; not {name}")
    return name


def accuracy(
    template: Template,
    subject: Subject,
    dtype: str = DTYPES[0],
    *,
    between: tuple[tuple[float, float], ...] = (),
    output: int = 0,
    worst: int = 5,
    workers: int | None = None,
    timeout: float = TIMEOUT,
    progress: Callable[[int, int], None] = lambda _done, _total: None,
) -> Accuracy:
    """An error is against the float64 reference, in ULP of the output, so correct rounding is within 0.5."""
    scope = Scope(check_dtype(dtype), between, output)
    prepare(template, subject)
    return summarise(*Team(template, subject, scope, workers, timeout).run(progress), scope, worst)
