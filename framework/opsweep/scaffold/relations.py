"""From one call that a reference accepts to all the shapes that it does: which sizes go together."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from opsweep.defaults.geometry import ANY, LONGEST, Sizes, names_in, size_of
from opsweep.scaffold.forms import SHARED, WEIGHT, is_spatial
from opsweep.scaffold.probe import Form, Probe, arguments_for, best_first

Dim = tuple[int, int]
"""The place of an operand, and one of its dimensions."""
_TRIED = (*range(1, 10), 12, 15, 16, 17, 24, 32, 33, 34, 36, 40, 48, 64, 96, 128)
_TRIED_LONG = (192, 256, 384, 512, 1024, 2048, 4096, 65536)
_WINDOWS = (3, 1, 2, 4, 5)
_STEPS = (16, 1, 2, 3, 7, 31, 32, 33, 64, 65, 130)
"""For a size that the reference loops over. The verdict follows each step, so the usual one is short."""
_HEADS = (64, 16, 32, 48, 80, 96, 128, 256)


@dataclass
class Relations:
    form: Form
    patterns: dict[str, list[str]]
    point: dict[str, int]
    """Sizes that the reference accepts."""
    sizes: dict[str, Sizes] = field(default_factory=dict)
    """What it accepts of each size, where that isn't everything."""
    found: dict[str, int] = field(default_factory=dict)
    """The sizes of the first call that it accepted."""
    kernel_has_one_rank: bool = False
    """The reference takes batches, but the kernel doesn't."""

    def form_at(self, sizes: Mapping[str, int], leading: Sequence[int] = ()) -> Form:
        def shape(pattern: list[str]) -> tuple[int, ...]:
            named = [size_of(term, {**self.point, **sizes}) for term in pattern if term != ANY]
            return (*leading, *named) if ANY in pattern else tuple(named)

        return tuple(each._replace(shape=shape(self.patterns.get(each.name, []))) for each in self.form)


def find_relations(probe: Probe, form: Form, steered: bool) -> Relations:
    """`steered`: the kernel refused a likelier form, so it has a say in how low the rank goes."""
    form = _richest(probe, form)
    batched = next((each for each in _batch_choices(form) if _is_batched(probe, form, each, True)), ())
    while batched and all(form[at].shape for at in batched):
        lower = _reshaped(form, {at: form[at].shape[1:] for at in batched})
        if not _is_batched(probe, lower, batched, steered):
            break
        form = lower
    groups = _groups(probe, form)
    letters = iter(_letters(probe, form, len(groups)))
    terms = [[str(size) for size in each.shape] for each in form]
    point: dict[str, int] = {}
    for group in groups:
        name, unit = next(letters), math.gcd(*(form[at].shape[axis] for at, axis in group))
        point[name] = unit
        for at, axis in group:
            times = form[at].shape[axis] // unit
            terms[at][axis] = name if times == 1 else f"{times}*{name}"
        _loosen(probe, form, group, terms, point)
    patterns = {
        each.name: [ANY, *terms[at]] if at in batched else terms[at]
        for at, each in enumerate(form)
        if each.kind != "number"
    }
    relations = Relations(form, patterns, point)
    if not batched:
        relations.kernel_has_one_rank = any(
            _is_batched(probe, form, each, False) for each in _batch_choices(form)
        )
    _tie_heads(relations)
    relations.found = dict(relations.point)
    for name in list(relations.point):
        _find_sizes(probe, relations, name)
    return relations


def _letters(probe: Probe, form: Form, count: int) -> str:
    if is_spatial(probe.run(arguments_for(form)).calls) and len(form[0].shape) == 4:
        return "BCHWOKLEFJUVXYZ"
    if _is_attention(each.name for each in form):
        return "BHSDTEFJLUVWXYZACIKMNO"[max(4 - len(form[0].shape), 0) :]
    return {1: "N", 2: "KN" if len(form[0].shape) == 1 else "MN", 3: "MKN"}.get(
        count, "BMKNLJEFHUVWXYZACDIOST"
    )


def _reshaped(form: Form, shapes: Mapping[int, Sequence[int]]) -> Form:
    return tuple(each._replace(shape=tuple(shapes.get(at, each.shape))) for at, each in enumerate(form))


def _scaled(form: Form, dims: Iterable[Dim], factor: float, extra: int = 0) -> Form:
    shapes = {at: list(each.shape) for at, each in enumerate(form)}
    for at, axis in dims:
        shapes[at][axis] = int(shapes[at][axis] * factor) + extra
    return _reshaped(form, shapes)


def _stuck_at(probe: Probe, forms: Iterable[Form], allow_nan: bool) -> float | None:
    """None if the reference accepts them all. A NaN, as from a query with no key, is a refusal too."""
    for form in forms:
        attempt = probe.run(arguments_for(form))
        if attempt.outputs is None or (attempt.has_nan and not allow_nan):
            return attempt.progress
    return None


def _groups(probe: Probe, form: Form) -> list[list[Dim]]:
    """The least sets of dimensions that can change together. A dimension in none has a fixed size."""
    free = [(at, axis) for at, each in enumerate(form) for axis in range(len(each.shape))]
    allow_nan, groups = probe.run(arguments_for(form)).has_nan, []
    for factors in ((1.5, 0.5), (2, 3)):
        for dim in list(free):
            others = [each for each in free if form[each[0]].shape[each[1]] * factors[0] % 1 == 0]
            if dim in others and (group := _group_of(probe, form, dim, others, factors, allow_nan)):
                groups.append(group)
                free = [each for each in free if each not in group]
    return sorted(groups)


def _group_of(
    probe: Probe, form: Form, dim: Dim, others: list[Dim], factors: Sequence[float], allow_nan: bool
) -> list[Dim]:
    def stuck_at(dims: frozenset[Dim]) -> float | None:
        return _stuck_at(probe, (_scaled(form, dims, factor) for factor in factors), allow_nan)

    def grown(dims: frozenset[Dim]) -> Iterator[frozenset[Dim]]:
        return (dims | {each} for each in others)

    def cost(dims: frozenset[Dim]) -> int:
        """Two dimensions of one operand seldom go together."""
        return 3 * len(dims) - 2 * len({at for at, _ in dims})

    found = next(best_first([frozenset([dim])], stuck_at, grown, cost, 400), frozenset())
    for each in sorted(found - {dim}):
        if stuck_at(found - {each}) is None:
            found -= {each}
    return sorted(found)


def _richest(probe: Probe, form: Form) -> Form:
    """A vector passes for a matrix in a product, but a matrix has a size more."""
    for at, each in enumerate(form):
        if each.kind == "float" and len(each.shape) == 1 and WEIGHT.fullmatch(each.name):
            wider = _reshaped(form, {at: each.shape * 2})
            fits = probe.accepts(wider) and probe.kernel_accepts(wider)
            if fits and len(_groups(probe, wider)) > len(_groups(probe, form)):
                form = wider
    return form


def _batch_choices(form: Form) -> Iterator[tuple[int, ...]]:
    tensors = [at for at, each in enumerate(form) if each.kind != "number"]
    own = [at for at in tensors if not SHARED.fullmatch(form[at].name)] or tensors[:1]
    for count in range(len(own), 0, -1):
        yield from (each for each in combinations(own, count) if own[0] in each)
    yield from ((at,) for at in own[1:] if form[at].kind == "integer")


def _is_batched(probe: Probe, form: Form, places: Sequence[int], ask_kernel: bool) -> bool:
    """Whether one more dimension in front of these operands only holds more of the same."""
    names = [form[at].name for at in places]
    first = arguments_for(form)
    second = first | {name: each for name, each in arguments_for(form, 1).items() if name in names}

    def joined(join: Any) -> dict[str, Any]:
        return first | {name: join([first[name], second[name], second[name]]) for name in names}

    stacked, apart = (
        probe.run(joined(torch.stack)).outputs,
        [probe.run(each).outputs for each in (first, second)],
    )
    if stacked is None or apart[0] is None or apart[1] is None:
        return False
    if ask_kernel and probe.kernel and probe.run_kernel(joined(torch.stack)).outputs is None:
        return False
    # A loss, or a weight's gradient, sums over all the rows, however they are arranged.
    longer = probe.run(joined(torch.cat)).outputs if all(form[at].shape for at in places) else None
    return all(
        _same(whole, torch.stack([one, other, other])) or (longer is not None and _same(whole, longer[at]))
        for at, (whole, one, other) in enumerate(zip(stacked, apart[0], apart[1], strict=False))
        if one.shape == other.shape
    ) and all(one.shape == other.shape for one, other in zip(apart[0], apart[1], strict=False))


def _same(left: Tensor, right: Tensor) -> bool:
    return left.shape == right.shape and torch.allclose(left.double(), right.double(), 1e-4, equal_nan=True)


def _loosen(
    probe: Probe, form: Form, group: list[Dim], terms: list[list[str]], point: dict[str, int]
) -> None:
    """Some of a group may be longer than the rest, as keys are than queries, or a multiple, as heads are."""
    if any(form[at].kind not in ("float", "mask") or "*" in terms[at][axis] for at, axis in group):
        return
    for count in range(1, min(len(group), 4)):
        for part in combinations(group, count):
            longer = _stuck_at(probe, (_scaled(form, part, 1, extra) for extra in (1, 3)), False) is None
            if longer and _reads_the_end(probe, _scaled(form, part, 1, 1), part[0]):
                name = next((each for each in "PQR" if each not in point), "")
                spelling, size = "{}+" + name, 0
            elif not longer and _stuck_at(probe, (_scaled(form, part, n) for n in (2, 3)), False) is None:
                name = next((each for each in ("G", "G2") if each not in point), "")
                spelling, size = name + "*{}", 1
            else:
                continue
            for at, axis in part if name else ():
                terms[at][axis], point[name] = spelling.format(terms[at][axis]), size
            return


def _reads_the_end(probe: Probe, form: Form, dim: Dim) -> bool:
    """A reference that loops or slices may take spare entries only because it never looks at them."""
    arguments, name = arguments_for(form), form[dim[0]].name
    if not arguments[name].is_floating_point():
        return False
    arguments[name].select(dim[1], -1).fill_(math.nan)
    return probe.run(arguments).has_nan


def _is_attention(names: Iterable[str]) -> bool:
    return [name[0].lower() for name in names][:3] == ["q", "k", "v"]


def _tie_heads(relations: Relations) -> None:
    """Attention is defined for values of another width than the keys, which few kernels take."""
    if _is_attention(relations.patterns):
        _, key, value = list(relations.patterns.values())[:3]
        if key[-1:] != value[-1:] and value[-1] in relations.point:
            del relations.point[value[-1]]
            value[-1] = key[-1]


def _find_sizes(probe: Probe, relations: Relations, name: str) -> None:
    point = relations.point
    allow_nan = probe.run(arguments_for(relations.form_at({}))).has_nan

    def accepted(sizes: Iterable[int]) -> list[int]:
        return [n for n in sizes if _stuck_at(probe, [relations.form_at({name: n})], allow_nan) is None]

    if name in ("G", "G2"):
        relations.sizes[name] = accepted((2, 1, 3, 4, 8))
        return
    if (usual := _customary(probe, relations, name)) and (chosen := accepted(usual)):
        relations.sizes[name], point[name] = chosen, max(chosen) if usual is _WINDOWS else min(chosen)
        return
    short = accepted(_TRIED) or [point[name]]
    half, whole = (probe.run(arguments_for(relations.form_at({name: n}))) for n in (64, 128))
    if whole.outputs is not None and len(whole.calls) >= len(half.calls) + 64 > 64:
        relations.sizes[name] = accepted(_STEPS) or short
    else:
        is_square = half.outputs is not None and whole.largest > 3 * half.largest
        longest = 512 if is_square else min(LONGEST, 2**22 * 128 // max(whole.largest, 1))
        longer = [n for n in _TRIED_LONG if n <= longest]
        relations.sizes[name] = _as_range([*short, *accepted(longer)], [*_TRIED, *longer], is_square)
    if relations.sizes[name] == range(LONGEST):
        del relations.sizes[name]
    # An awkward size here shows what the next ones need, as where only a product must divide by 32.
    point[name] = next((n for n in short if n >= 3), short[-1])


def _customary(probe: Probe, relations: Relations, name: str) -> Sequence[int]:
    """The sizes of a convolution's window and of an attention head, which are never long."""
    first, *others = relations.patterns.values()
    if _is_attention(relations.patterns) and first[-1:] == [name]:
        return _HEADS
    in_weight = any(name in pattern[2:] or pattern[1:][-1:] == [name] for pattern in others)
    if in_weight and name not in first and is_spatial(probe.run(arguments_for(relations.form_at({}))).calls):
        return _WINDOWS
    return ()


def _as_range(accepted: list[int], tried: list[int], is_square: bool) -> Sizes:
    # A short size may pass by chance, as where half of 3 is 1, which broadcasts.
    step = math.gcd(*(accepted[len(accepted) // 3 :] if len(accepted) > 5 else accepted))
    accepted = [n for n in accepted if n % step == 0]
    last = accepted[-1]
    if last == tried[-1]:
        last = 600 if is_square else LONGEST - 1
    found = range(0 if accepted[0] == step == 1 else accepted[0], last + 1, step)
    if [n for n in tried if n in found] == accepted:
        return found
    return sorted(accepted, key=lambda n: abs(n - 64))


def terms_of(relations: Relations) -> list[str]:
    terms = (term for pattern in relations.patterns.values() for term in pattern if term != ANY)
    return sorted(dict.fromkeys(terms), key=lambda term: not names_in(term))
