"""Each cause, with the evidence that it needs, in words."""

import re
import traceback
from difflib import get_close_matches
from types import ModuleType

from opsweep.analysis.explain.records import Cause, Explanation, Stage
from opsweep.analysis.signature import general, quote
from opsweep.backends import Arithmetic
from opsweep.model import Result
from opsweep.model.outcome import PASSES

_OUT_OF_MEMORY = re.compile(
    r"(?i:out of memory)|can't allocate memory|MemoryError|bad_alloc|Unable to allocate|SIGKILL"
)
_FAR_WORSE = 4


def first_line(result: Result) -> str:
    return result.message.strip().partition("\n")[0]


def what_happened(result: Result) -> str:
    verbs = {"crash": "crashed", "timeout": "hung", "exception": "raised"}
    return f"It {verbs.get(result.kind or '', 'failed')}: {first_line(result)}"


def how_it_ends(result: Result) -> str:
    return "passes now" if result.status in PASSES else f'ends with "{quote(result.message)}"'


def ends_its_worker(result: Result) -> bool:
    return result.kind in ("crash", "timeout") or result.status == "FAIL_WATCHER"


def has_same_words(recorded: Result, replayed: Result) -> bool:
    """tt-metal records an error without its type, and opsweep says which step a module's mistake was in."""
    words = general(recorded.message)
    return bool(words) and general(replayed.message).endswith(words)


def is_far_worse(recorded: float | None, perfect: float | None) -> bool:
    """By their PCC, for a kernel whose values aren't at hand."""
    return recorded is not None and perfect is not None and 1 - recorded > _FAR_WORSE * (1 - perfect)


def _perfect_kernel(fused_passes: bool | None) -> str:
    return "one fused kernel would pass" if fused_passes else "a perfect kernel fails too"


def format_at_fault(
    cause: Cause, dtype: str, fused_passes: bool | None = None, composites: str = ""
) -> Explanation:
    """A perfect kernel fails. `composites` says which ops it takes in several stored steps."""
    stored = "steps" if fused_passes else "results"
    blame = {
        "input_rounding": f"Storing the inputs in {dtype} causes the error",
        "output_rounding": f"Storing the op's {stored} in {dtype} causes the error",
        "padding": f"The op's result on the tile's zero padding spoils its neighbours in {dtype}",
    }[cause]
    notes: tuple[str, ...] = ()
    if fused_passes is not None:
        fused = "passes" if fused_passes else "fails too"
        notes = (f"{composites}. One kernel that stores only the result {fused}.",)
    summary = f"{blame}; {_perfect_kernel(fused_passes)}."
    return Explanation(cause, summary, False, notes=notes, fused_kernel_passes=fused_passes)


def arithmetic_at_fault(model: Arithmetic, perfect_passes: bool) -> Explanation:
    """The model has reproduced the kernel's result."""
    summary = f"{model.name} causes the error: a model of that reproduces the kernel's result."
    return Explanation("arithmetic", summary, perfect_passes, notes=(model.note,) if model.note else ())


def kernel_at_fault(*notes: str) -> Explanation:
    """A perfect kernel has passed the check that this one fails."""
    return Explanation("kernel", "The kernel is at fault; a perfect kernel passes.", True, notes=notes)


def truncates(dtype: str) -> Explanation:
    summary = f"The kernel truncates: its result is the exact one, rounded toward zero to {dtype}."
    return Explanation("kernel", f"{summary} A perfect kernel passes.", True)


def gave_no_values(perfect_passes: bool, what: str) -> Explanation:
    """The check that this kernel fails is to give a sound result at all, and a perfect one has given one."""
    if perfect_passes:
        return kernel_at_fault(what)
    summary = "The kernel is at fault: an exact one gives a result here, though not within the limits."
    return Explanation("kernel", summary, False, notes=(what,))


def both_fail(fused_passes: bool | None, stages: tuple[Stage, ...] = ()) -> Explanation:
    """A check that no kernel can pass says nothing against one."""
    known = "exact steps fail too, and " if fused_passes else ""
    summary = f"The kernel adds more error than storing does, but {known}{_perfect_kernel(fused_passes)}."
    advice = "To test the kernel, choose a dtype, shape, range or threshold that a perfect one passes."
    return Explanation("unknown", summary, False, stages, notes=(advice,), fused_kernel_passes=fused_passes)


def module_at_fault(message: str) -> Explanation:
    return Explanation(
        "module", f"The sweep module is at fault: {message.strip().partition(chr(10))[0]}", None
    )


def slip_of_the_module(error: BaseException | None, module: ModuleType) -> Explanation | None:
    """A line of the module asks for a name that isn't there: a typo, or the op gave it the wrong thing."""
    if not isinstance(error, AttributeError | KeyError):
        return None
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    if frame.f_globals is not vars(module):
        return None
    said = f"line {line} raises {type(error).__name__}: {error}"
    if isinstance(error, AttributeError) and error.name:
        for near in get_close_matches(error.name, dir(error.obj), 1, 0.8):
            return module_at_fault(f"{said}; did you mean {near!r}?")
    return Explanation("unknown", f"The module's own {said}. That may be its mistake, or the op's.", None)


def out_of_memory(result: Result) -> Explanation | None:
    if result.kind not in ("exception", "crash"):
        return None
    if result.status != "FAIL_L1_OUT_OF_MEM" and not _OUT_OF_MEMORY.search(result.message):
        return None
    what = "was killed, as when memory runs out" if "SIGKILL" in result.message else "ran out of memory"
    summary = f"It {what}. The vector may be too large, or the kernel may take more than it needs."
    return Explanation("unknown", summary, None, notes=(what_happened(result),), reproduced=None)


def disagreeing(recorded: Result, replayed: Result) -> Explanation:
    """The replay didn't fail as on record."""
    if replayed.kind == "module" and has_same_words(recorded, replayed):
        return module_at_fault(replayed.message)
    why = "its module or kernel has changed since the run, or the failure is flaky"
    if recorded.data_seed is None:
        why = "the failure may need the run's own data"
    return Explanation("unknown", f"Run alone, it {how_it_ends(replayed)}: {why}.", None, reproduced=False)


def not_replayed(result: Result, why: object) -> Explanation:
    summary = f"It could not be replayed: {why}"
    return Explanation("unknown", summary, None, notes=(what_happened(result),), reproduced=None)
