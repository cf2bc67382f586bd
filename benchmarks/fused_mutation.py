"""Can the derived budget be trusted? Judges sound and faulty forms of the fused kernels in benchmarks/fused.

    python benchmarks/fused_mutation.py [--seeds N] [--misses] [MODULE ...]

prints the table of docs/trust.md. `torch.testing.assert_close` and `allclose` at 1e-2 judge the same outputs.
"""

import argparse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from opsweep import trial
from opsweep.backends import get_backend
from opsweep.generation import Thinning, expand_suite
from opsweep.model.outcome import outcome_of
from opsweep.modules import Sweep, find_folder, load_sweep, seed_everything
from opsweep.ops.call import as_outputs
from opsweep.values import data_seed

FOLDER = find_folder(Path(__file__).with_name("fused"))
BACKEND = get_backend("torch")
PLAINLY = 4
"""A yardstick that owes nothing to the verdict: a fault counts at so many times any sound form's error."""
JUDGES = ("opsweep", "assert_close", "allclose at 1e-2")


@dataclass(frozen=True)
class Trial:
    module: str
    params: str
    sound: bool
    times: float
    """Its error, as a multiple of the worst sound form's on the same inputs."""
    failed: tuple[bool, bool, bool]
    """By each of `JUDGES`."""
    message: str


def errors(expected: list[Tensor], outputs: list[Tensor]) -> Tensor:
    """For each output, the RMS and the largest error."""
    gaps = [
        (got.double() - want).abs().nan_to_num(torch.inf) for got, want in zip(outputs, expected, strict=True)
    ]
    return torch.tensor([[each.square().mean().sqrt(), each.max()] for each in gaps])


def fails_assert_close(got: Tensor, want: Tensor) -> bool:
    try:
        torch.testing.assert_close(got, want.to(got.dtype))
    except AssertionError:
        return True
    return False


def judged(sweep: Sweep, params: str, seed: int, sound: bool) -> Trial:
    seed_everything(seed)
    call = trial.draw(trial.plan(sweep.values(params), seed, sweep.module))
    expected, execution = trial.reference(call), trial.execute(call, BACKEND, "cpu")
    outcome, times = outcome_of(trial.judge(call, expected, execution, BACKEND)), 1.0
    if not sound:
        tensors = [each.stored for each in call.operands]
        others = [call.kernel(*tensors, **{**call.kwargs, "variant": name}) for name in sweep.module.SOUND]
        worst = torch.stack([errors(expected, as_outputs(each)) for each in others]).amax(0)
        times = (errors(expected, execution.outputs) / worst).nan_to_num(1, torch.inf).max().item()
    pairs = list(zip(execution.outputs, expected, strict=True))
    failed = (
        outcome.status != "PASS",
        any(fails_assert_close(*each) for each in pairs),
        not all(torch.allclose(got.double(), want, 1e-2, 1e-2) for got, want in pairs),
    )
    return Trial(sweep.name, params, sound, times, failed, outcome.message)


def trials(modules: Iterable[str], seeds: Iterable[int], thinning: Thinning) -> Iterator[Trial]:
    for name in modules:
        sweep = load_sweep(FOLDER, name)
        for suite in ("sound", "faulty"):
            vectors = [
                each for each in expand_suite(sweep, suite, thinning, "").vectors() if each.invalid is None
            ]
            for seed in seeds:
                yield from (
                    judged(sweep, each.params, data_seed(each.id, seed), suite == "sound") for each in vectors
                )


def row(name: str, group: list[Trial]) -> str:
    shares = (sum(each.failed[at] for each in group) / len(group) for at in range(len(JUDGES)))
    return f"| {name} | {len(group):,} | " + " | ".join(f"{share:.1%}" for share in shares) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=FOLDER.names())
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="list each false alarm and each missed fault")
    options = parser.parse_args()
    torch.set_num_threads(1)
    done = list(
        trials(options.modules, range(options.first_seed, options.first_seed + options.seeds), Thinning())
    )
    faults = [each for each in done if not each.sound and each.times >= PLAINLY]
    print(f"| kernels | results | {' | '.join(JUDGES)} |\n| --- | --: | --: | --: | --: |")
    print(row("sound: false alarms", [each for each in done if each.sound]))
    print(row("faulty: caught", faults))
    slight = [each for each in done if not each.sound and each.times < PLAINLY]
    print(row(f"faulty, but within {PLAINLY} times a sound form's error: caught", slight))
    for each in done if options.misses else ():
        if each.failed[0] if each.sound else each.times >= PLAINLY and not each.failed[0]:
            print(each.module, each.params, each.message or f"missed at {each.times:.3g} times")


if __name__ == "__main__":
    main()
