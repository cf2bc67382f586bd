"""Finding one call that a reference accepts. The names of its parameters say what to try first."""

import inspect
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from opsweep.defaults.keywords import required_number
from opsweep.scaffold.probe import Form, Guess, Kind, Probe, arguments_for, best_first
from opsweep.trial.functions import signature


def _words(text: str) -> re.Pattern[str]:
    return re.compile(rf"(.*_)?({'|'.join(text.split())})s?\d*(_.*)?", re.IGNORECASE)


SHARED = _words(
    "w b_ih b_hh q?weight bias gamma beta scale shift cos sin freq table slope running alpha zero"
)
"""An operand that all the rows share."""
WEIGHT = _words("w weight")
QUANTIZED = _words("qweight packed int8 int4 quantized [a-z]_q [abwx]q")
_KINDS: dict[Kind, re.Pattern[str]] = {
    "offsets": _words("cu indptr offset"),
    "length": _words("len length seqlen"),
    "mask": _words("mask cond condition keep valid"),
    "integer": _words("idx index indice id target label pos position slot token segment block_table"),
}
_OPTIONAL = _words("weight bias gamma beta residual mask")
_SPATIAL = re.compile(".*(conv|pool|batch_norm|group_norm|instance_norm|interpolate|shuffle|unfold).*")
_SHARED_KINDS: tuple[Kind | None, ...] = (None, "float", "integer")
_TRIES = 1500


def hinted_kind(name: str) -> Kind:
    if QUANTIZED.fullmatch(name):
        return "integer"
    return next((kind for kind, words in _KINDS.items() if words.fullmatch(name)), "float")


def is_spatial(calls: list[str]) -> bool:
    return any(map(_SPATIAL.fullmatch, calls))


def parameters(probe: Probe) -> list[Guess]:
    """Those that need a value, and the tensors that may be left out, such as a bias."""
    explicit = next((f for f in (probe.reference, probe.kernel) if f and not signature(f).any_tensors), None)
    if explicit is None:
        return [Guess("x", "float")]
    found = []
    for name, parameter in inspect.signature(explicit).parameters.items():
        taken = probe.kernel is None or signature(probe.kernel).takes(name)
        if name in signature(explicit).required:
            is_key = name == "k" and "v" in signature(explicit).required
            number = None if is_key else required_number(name, parameter.annotation)
            found.append(
                Guess(name, hinted_kind(name)) if number is None else Guess(name, "number", (), number)
            )
        elif parameter.default is None and _OPTIONAL.fullmatch(name) and taken:
            found.append(Guess(name, hinted_kind(name)))
    return found


def find_form(probe: Probe, wanted: list[Guess]) -> tuple[Form | None, Form | None]:
    """The likeliest call that the reference accepts, and the likeliest that the kernel accepts too."""
    first = probe.run(arguments_for(next(_starts(wanted, [4]))))
    ranks = [4, 3, 2, 1] if is_spatial(first.calls) else [2, 3, 4, 1]
    accepted: list[Form] = []

    def progress(form: Form) -> float | None:
        arguments = arguments_for(form)
        attempt = probe.run(arguments)
        if attempt.outputs is None:
            return attempt.progress
        accepted.append(form)
        if probe.kernel is None:
            return None
        tried = probe.run_kernel(arguments)
        return None if tried.outputs is not None else 1000 + tried.progress

    cost = partial(_cost, wanted, ranks)
    found = islice(best_first(_starts(wanted, ranks), progress, _neighbours, cost, _TRIES), 8)
    shared = min(found, key=cost, default=None)
    return min(accepted, key=cost, default=None), shared


def _usual_rank(name: str, kind: Kind, rank: int, spatial: bool) -> int:
    if kind in ("length", "offsets"):
        return 1
    if kind == "integer" and not QUANTIZED.fullmatch(name):
        return max(rank - 1, 1)
    if re.match("cos|sin|freq", name) or QUANTIZED.fullmatch(name):
        return 2
    return 1 if SHARED.fullmatch(name) or (spatial and name in ("b", "mean", "var")) else rank


def _starts(wanted: list[Guess], ranks: list[int]) -> Iterator[Form]:
    """Every size is the same, so that any two that must agree do."""
    for rank in ranks:
        for size in [8, *{1: [128], 2: [128], 3: [32]}.get(rank, [])]:
            for shared in _SHARED_KINDS:
                form = []
                for at, each in enumerate(wanted):
                    kind = each.kind if shared is None or each.kind == "number" else shared
                    usual = _usual_rank(each.name, each.kind, rank, ranks[0] == 4) if at else rank
                    form.append(each._replace(kind=kind, shape=() if kind == "number" else (size,) * usual))
                yield tuple(form)
                for shape in {(size,) * 2, (size,) * rank}:
                    yield tuple(
                        each._replace(shape=shape) if WEIGHT.fullmatch(each.name) else each for each in form
                    )


def _cost(wanted: list[Guess], ranks: list[int], form: Form) -> float:
    rank = len(form[0].shape)
    size = max((size for each in form for size in each.shape), default=8)
    cost = (ranks.index(rank) if rank in ranks else 5) + {8: 0, 128: 0.5, 32: 0.6}.get(size, 2)
    for at, (hint, each) in enumerate(zip(wanted, form, strict=True)):
        cost += 0 if each.kind == hint.kind else 2.5
        if at and each.kind != "number":
            off = abs(len(each.shape) - _usual_rank(hint.name, hint.kind, rank, ranks[0] == 4))
            cost += 1.2 * (min(off, 1) if WEIGHT.fullmatch(each.name) else off)
        cost += sum(1.1 if other == 1 else 0.5 for other in each.shape if other != size)
    return cost


def _neighbours(form: Form) -> Iterator[Form]:
    size = max((size for each in form for size in each.shape), default=8)
    for at, guess in enumerate(form):
        # Operands of one sort, such as a cosine and a sine, mostly change together.
        alike = {i for i, each in enumerate(form) if i >= at and each[1:] == guess[1:]}
        for changes in _changes(guess, size):
            for places in ({at}, alike):
                yield tuple(each._replace(**changes) if i in places else each for i, each in enumerate(form))


def _changes(guess: Guess, size: int) -> Iterator[dict]:
    if guess.kind == "number":
        yield from ({"number": number} for number in (1, 2, 4, size, 0.5, -1))
        yield from ({"kind": "float", "shape": (size,) * rank, "number": None} for rank in (0, 1))
        return
    yield from ({"shape": (size,) * rank} for rank in range(5) if size**rank <= 2**16)
    yield from ({"kind": kind} for kind in ("float", "integer", "mask"))
    yield from ({"kind": "number", "shape": (), "number": number} for number in (2, 0.5))
    for axis, old in enumerate(guess.shape):
        for new in {old // 2, old // 8, old // 32, old // 64, 1} - {0, old} if old == size else ():
            yield {"shape": (*guess.shape[:axis], new, *guess.shape[axis + 1 :])}
