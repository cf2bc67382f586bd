"""Can the default verdict be trusted? Plants faults in every op, and counts those that it catches.

    python benchmarks/mutation.py [--seeds N] [--misses]

prints the tables of docs/ops.md. PCC at 0.999 judges the same outputs beside it.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.errors import Unsupported
from opsweep.ops import CATALOG
from opsweep.ops.call import Call

SHAPES = ([2, 70, 70], [3, 45, 100], [1, 128, 150])
DTYPES = ("float32", "bfloat16", "float16", "int32")
SIZES = {torch.float32: 2**-16, torch.float16: 2**-8, torch.bfloat16: 2**-5}
"""The relative size of a scale or offset fault: 4 ULP in a 16-bit format."""
KEPT_BITS = {torch.float32: 11, torch.float16: 8, torch.bfloat16: 5}
PLAIN_ULPS = 8
"""A yardstick that owes nothing to the budgets: an error of this many ULP of the output's largest value."""
BACKEND = get_backend("torch")


def scale(y: Tensor, _other: Tensor) -> Tensor:
    return (y.double() * (1 + SIZES.get(y.dtype, 1 / 64))).to(y.dtype)


def offset(y: Tensor, _other: Tensor) -> Tensor:
    shift = (
        SIZES[y.dtype] * (y.double().nan_to_num(0, 0, 0).abs().mean() or 1) if y.is_floating_point() else 1
    )
    return (y.double() + shift).to(y.dtype)


def sign(y: Tensor, _other: Tensor) -> Tensor:
    """Of one element, chosen at random."""
    flat, at = y.flatten().clone(), torch.randint(y.numel(), ())
    flat[at] = ~flat[at] if y.dtype is torch.bool else -flat[at]
    return flat.view(y.shape)


def dropped_tail(y: Tensor, _other: Tensor) -> Tensor:
    """The elements after the last whole group of 32 are never written."""
    flat = y.flatten().clone()
    flat[-(y.numel() % 32 or 32) :] = 0
    return flat.view(y.shape)


def stale_tile(y: Tensor, other: Tensor) -> Tensor:
    """The last tile holds the result of an earlier call."""
    new, old = (torch.atleast_2d(each).flatten(0, -2).clone() for each in (y, other))
    tile = slice(-(new.shape[0] % 32 or 32), None), slice(-(new.shape[1] % 32 or 32), None)
    new[tile] = old[tile]
    return new.view(y.shape)


def lost_precision(y: Tensor, _other: Tensor) -> Tensor:
    """float32 keeps the bits of TF32, and a 16-bit format loses three."""
    if not y.is_floating_point():
        return y.to(torch.bfloat16).to(y.dtype)
    significand, exponent = y.double().frexp()
    steps = 2.0 ** KEPT_BITS[y.dtype]
    return torch.ldexp((significand * steps).round() / steps, exponent).to(y.dtype)


FAULTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    each.__name__.replace("_", " "): each
    for each in (scale, offset, sign, dropped_tail, stale_tile, lost_precision)
}


@dataclass(frozen=True)
class Trial:
    op: str
    dtype: str
    fault: str
    """Empty for the sound result."""
    ulps: float
    """The largest change, in ULP of the output's largest value."""
    caught: bool
    caught_by_pcc: bool


def low_pcc(expected: Tensor, actual: Tensor) -> bool:
    pair = torch.stack([expected.double().flatten(), actual.double().flatten()]).nan_to_num(0, 0, 0)
    pcc = torch.corrcoef(pair)[0, 1] if pair.shape[1] > 1 else torch.tensor(torch.nan)
    # A constant has no correlation, so closeness stands in for it.
    return not (torch.allclose(*pair, rtol=0.01) if pcc.isnan() else pcc >= 0.999)


def change(sound: Tensor, faulty: Tensor) -> float:
    sound64 = sound.double().nan_to_num(0, 0, 0)
    gap = (faulty.double().nan_to_num(0, 0, 0) - sound64).abs().max().item()
    if not sound.is_floating_point() or not sound64.any():
        return gap and torch.inf
    return gap / (torch.finfo(sound.dtype).eps * sound64.abs().max().item())


def mutants(call: Call, sound: list[Tensor], earlier: list[Tensor]) -> Iterator[tuple[str, list[Tensor]]]:
    """Each fault goes into the last output, and the others stay right."""
    yield "", sound
    for name, fault in FAULTS.items():
        yield name, [*sound[:-1], fault(sound[-1], earlier[-1])]
    drawn = [each.drawn for each in call.operands]
    if len(drawn) > 1 and drawn[-1].shape == drawn[-2].shape:
        swapped = trial.bind(call, [*drawn[:-2], drawn[-1], drawn[-2]])
        try:
            yield "swapped operands", trial.execute(swapped, BACKEND, "cpu").outputs
        except RuntimeError:  # an integer division by zero needs no verdict
            return


def trials(dtypes: Iterable[str], shapes: Iterable[list[int]], seeds: int) -> Iterator[Trial]:
    for op, dtype, shape, seed in product(CATALOG, dtypes, shapes, range(seeds)):
        params = {"op": op, "dtype": dtype, "shape": shape}
        try:
            earlier = trial.execute(trial.draw(trial.plan(params, seed + 1000)), BACKEND, "cpu").outputs
        except Unsupported:
            continue
        call = trial.draw(trial.plan(params, seed))
        expected, sound = trial.reference(call), trial.execute(call, BACKEND, "cpu").outputs
        for fault, outputs in mutants(call, sound, earlier):
            ulps = max(map(change, sound, outputs))
            if ulps or not fault:  # scaling zeros, or swapping the operands of a sum, plants nothing
                caught = not all(trial.judge(call, expected, outputs, BACKEND))
                yield Trial(op, dtype, fault, ulps, caught, any(map(low_pcc, expected, outputs)))


def row(name: str, group: list[Trial]) -> str:
    shares = (
        sum(getattr(each, field) for each in group) / len(group) for field in ("caught", "caught_by_pcc")
    )
    return f"| {name} | {len(group):,} | " + " | ".join(f"{share:.2%}" for share in shares) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--misses", action="store_true", help="list each fault that was not caught")
    options = parser.parse_args()
    torch.set_num_threads(1)
    done = list(trials(DTYPES, SHAPES, options.seeds))
    faulty = [each for each in done if each.fault]
    print("| fault | planted | default verdict | PCC at 0.999 |\n| --- | --: | --: | --: |")
    for fault in dict.fromkeys(each.fault for each in faulty):
        print(row(fault, [each for each in faulty if each.fault == fault]))
    print(row("all", faulty))
    plain = [each for each in faulty if each.ulps > PLAIN_ULPS]
    print(row(f"those over {PLAIN_ULPS} ULP of the largest value", plain))
    print(row("none: false alarms", [each for each in done if not each.fault]))
    for each in done if options.misses else ():
        if each.caught != bool(each.fault):
            print(each.op, each.dtype, each.fault or "false alarm", f"{each.ulps:.3g} ULP")


if __name__ == "__main__":
    main()
