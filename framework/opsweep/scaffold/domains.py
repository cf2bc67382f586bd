"""Which values a reference accepts in each operand."""

import math
import re
from typing import Any

import torch

from opsweep.defaults.geometry import LONGEST, size_of
from opsweep.scaffold.forms import QUANTIZED
from opsweep.scaffold.probe import Attempt, Guess, Probe, arguments_for
from opsweep.scaffold.relations import Relations, terms_of

_DOMAINS = [(-math.inf, math.inf), (0, math.inf), (-1, 1), (0, 1), (1, math.inf), (-math.inf, 0)]
_NO_ARITHMETIC = {"to", "float", "double", "detach", "clone", "contiguous", "__get__"}
_OVERWRITING = {"scatter", "scatter_", "index_copy", "index_copy_"}


def find_values(probe: Probe, relations: Relations) -> dict[str, Any]:
    """The `values` for `default_suites`. It lengthens a size that must hold distinct indices."""
    sizes = _different_sizes(relations)
    arguments = arguments_for(relations.form_at(sizes, [2]))
    if probe.run(arguments).outputs is None:
        sizes, arguments = dict(relations.point), arguments_for(relations.form_at({}))
    has_floats = any(each.kind == "float" for each in relations.form)
    found: dict[str, Any] = {}
    for guess in (each for each in relations.form if each.kind != "number"):
        if guess.kind == "float":
            found[guess.name] = _float_values(probe, arguments, guess.name)
        elif guess.kind == "mask":
            found[guess.name] = _mask_values(probe, arguments, guess.name)
        elif guess.kind == "offsets":
            rows = next(
                terms for terms in relations.patterns.values() if terms is not relations.patterns[guess.name]
            )
            found[guess.name] = f"offsets {next((term for term in rows if term != '...'), 64)}"
        else:
            found[guess.name] = _integer_values(probe, arguments, guess, relations, sizes, has_floats)
    return {name: each for name, each in found.items() if each is not None}


def _different_sizes(relations: Relations) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for name in relations.point:
        allowed = relations.sizes.get(name, range(LONGEST))
        free = (n for n in allowed if n >= 3 and all(abs(n - other) > 1 for other in sizes.values()))
        sizes[name] = next(free, relations.point[name])
    return sizes


def _filled(probe: Probe, arguments: dict[str, Any], name: str, value: float) -> Attempt:
    return probe.run(arguments | {name: torch.full_like(arguments[name], value)})


def _equal(left: Attempt, right: Attempt) -> bool:
    pairs = zip(left.outputs or (), right.outputs or (), strict=False)
    return None not in (left.outputs, right.outputs) and all(
        one.shape == other.shape and one.double().allclose(other.double(), 1e-9, equal_nan=True)
        for one, other in pairs
    )


def _float_values(probe: Probe, arguments: dict[str, Any], name: str) -> tuple[float, float] | None:
    base = probe.run(arguments)
    # One function, such as `log`, is defined to give NaN outside its domain. A formula only happens to.
    is_formula = len([each for each in base.calls if each not in _NO_ARITHMETIC]) > 1
    fractions = (arguments[name] - 0.25) * 2
    for domain in _DOMAINS:
        low, high = max(domain[0], -4) + 0.01, min(domain[1], 4) - 0.01
        spans = [(low, high), (low, low + 0.1), (high - 0.1, high)]
        attempts = [probe.run(arguments | {name: start + fractions * (end - start)}) for start, end in spans]
        if all(each.outputs is not None and not (is_formula and each.has_nan) for each in attempts):
            return None if domain == _DOMAINS[0] else domain
    return None


def _mask_values(probe: Probe, arguments: dict[str, Any], name: str) -> str:
    """A row may be hidden whole only if the reference has an answer for that."""
    if _is_additive(probe, arguments, name):
        hidden = _filled(probe, arguments | {name: arguments[name].double()}, name, -math.inf)
        return "additive mask with a number" if hidden.has_nan else "additive mask"
    needed = [not value for value in (False, True) if _filled(probe, arguments, name, value).has_nan]
    return f"mask with a {needed[0]}" if needed else "mask"


def _is_additive(probe: Probe, arguments: dict[str, Any], name: str) -> bool:
    """Whether the reference reads True as 1, and has a use for minus infinity."""
    mask = arguments[name]
    hidden = torch.zeros(mask.shape, dtype=torch.float64)
    hidden.view(-1)[:1] = -math.inf
    masked = probe.run(arguments | {name: hidden})
    if masked.outputs is None or not all(each.isfinite().all() for each in masked.outputs):
        return False
    halved = probe.run(arguments | {name: mask.double() / 2})
    as_bool = probe.run(arguments)
    return _equal(as_bool, probe.run(arguments | {name: mask.double()})) and not _equal(as_bool, halved)


def _integer_values(
    probe: Probe,
    arguments: dict[str, Any],
    guess: Guess,
    relations: Relations,
    sizes: dict[str, int],
    has_floats: bool,
) -> Any:
    def at(value: int) -> Attempt:
        return _filled(probe, arguments, guess.name, value)

    def takes(value: int) -> bool:
        return at(value).outputs is not None

    for term in terms_of(relations):
        size = size_of(term, sizes)
        if takes(size - 1) and not takes(size):
            return _index(at, guess.name, term, size, relations)
        saturates = _equal(at(size), at(size + 1)) and not _equal(at(size - 1), at(size))
        if takes(size) and (saturates or not takes(size + 1)):
            if _equal(at(-5), at(size)) and guess.kind != "length":
                return f"index {term}"
            return f"length {term} or 0" if takes(0) and not at(0).has_nan else f"length {term}"
    if not takes(LONGEST) and (bound := next((n for n in range(2, 4097) if not takes(n)), None)):
        return f"index {bound}"
    if not has_floats:
        is_shift = re.search("shift|amount", guess.name) or (
            any("shift" in each for each in at(1).calls) and _equal(at(100), at(101)) and takes(100)
        )
        return (0, 8) if is_shift else None if takes(0) else "nonzero"
    if guess.kind == "length":
        return f"length {terms_of(relations)[-1]}"
    if re.search("pos", guess.name):
        return "index 8192"
    if any(re.search("shift|__and__|bitwise", each) for each in at(1).calls):
        return "uint8"
    return "int8" if QUANTIZED.fullmatch(guess.name) else "index 64"


def _index(at: Any, name: str, term: str, size: int, relations: Relations) -> str:
    if at(-100).outputs is not None and at(-101).outputs is None and size < 100:
        return f"index {term} or -100"
    if at(-1).outputs is not None and not _equal(at(-1), at(size - 1)):
        return f"index {term} or -1"
    overwrites = _OVERWRITING.intersection(at(0).calls) or re.search("slot", name)
    count = relations.patterns[name][-1:]
    if overwrites and count not in ([], ["..."], [term]) and term in relations.point:
        longer = f"{count[0]}+{term}"
        for pattern in relations.patterns.values():
            pattern[:] = [longer if each == term else each for each in pattern]
        return f"distinct {longer}"
    return f"distinct {term}" if overwrites and count == [term] else f"index {term}"
