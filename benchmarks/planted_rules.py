"""How often triage finds the true rule of a planted fault, and whether it ever confirms a wrong one.

Each fault is a condition inside a real kernel, which a sweep of a few dozen vectors meets. The rule is true
if it predicts every one of 200 other vectors, which are run only after triage has ended.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from opsweep.analysis.triage import triage
from opsweep.analysis.triage.faults import Fault, unrelated_parts
from opsweep.analysis.triage.laboratory import SECONDS, Laboratory
from opsweep.analysis.triage.table import Table
from opsweep.isolation import Template
from opsweep.model import Result, Selection
from opsweep.modules import find_folder
from opsweep.runner import Request, run_sweeps
from opsweep.store import Filter, Store, open_store

SWEPT, UNSEEN = 40, 200
Vector = dict[str, Any]
MODULE = """
import torch
parameters = {parameters!r}
calls = []
{functions}
def kernel({arguments}, mode, causal):
    calls.append(0)
    {names}
    result = reference({doubled}).to(a.dtype)
    if {condition}:
        {symptom}
    return result
"""
SYMPTOMS = [
    "result = result + 9 + result.abs()",
    "result = result * float('nan')",
    "raise RuntimeError('no')",
]
SETTINGS = [
    *("a.dtype == torch.float16", "a.dtype != torch.float32", "a.dtype == torch.bfloat16"),
    *("mode == 'floor'", "mode is not None", "causal", "not causal"),
]
RANGES = [
    *((-1, 1), (-1, 1), (-3, 3), (1, 3), (-6, -2), (-120, 120), (200, 900), (-900, -200)),
    *("special(-1, 1, values=[inf, -inf])", "special(-1, 1, values=[nan])"),
]


def size(random: Random, most: int = 300) -> int:
    aligned = random.choice([4, 8, 16, 32, 64]) * random.randint(1, 4)
    return min(most, random.choice([random.randint(2, 40), random.randint(2, most), aligned, aligned]))


def unary(random: Random) -> Vector:
    lead = [random.randint(1, 3) for _ in range(random.choice([0, 0, 1, 2, 3]))]
    return {"shape": [*lead, size(random, 70), size(random)]}


def valued(random: Random) -> Vector:
    return {"shape": [random.randint(32, 70), max(40, size(random))], "range": random.choice(RANGES)}


def binary(random: Random) -> Vector:
    shapes = [full := [*([2, 3][: random.randint(0, 2)]), size(random, 70), size(random, 130)], list(full)]
    if random.random() < 0.6:
        random.choice(shapes)[random.randrange(len(full))] = 1
    return {"input_a_shape": shapes[0], "input_b_shape": shapes[1]}


def matmul(random: Random) -> Vector:
    m, k, n = size(random, 70), size(random), size(random, 70)
    return {"input_a_shape": [m, k], "input_b_shape": [k, n]}


def named(random: Random) -> Vector:
    m = size(random, 70)
    return {"M": m, "K": size(random), "N": m if random.random() < 0.3 else size(random, 70)}


def of_a_size(random: Random, name: str, most: int) -> str:
    unit, bound = random.choice([2, 4, 8, 16, 32, 64]), random.randint(most // 6, most // 2)
    return random.choice(
        [f"{name} % {unit}", f"{name} % {unit} == 0", f"{name} > {bound}", f"{name} < {bound}"]
    )


class Family(NamedTuple):
    vector: Callable[[Random], Vector]
    functions: str
    arguments: str
    names: str
    conditions: Callable[[Random], list[str]]


PRODUCT = "def reference(a, b): return a @ b"
INPUTS = """
def inputs(M, K, N, dtype):
    dtype = getattr(torch, dtype)
    return {"a": torch.randn(M, K).to(dtype), "b": torch.randn(K, N).to(dtype)}
"""
FAMILIES = {
    "sizes": Family(
        unary,
        "def reference(a): return 2 * a",
        "a",
        "H, W = a.shape[-2:]",
        lambda r: [
            *(of_a_size(r, "W", 300), of_a_size(r, "W", 300), of_a_size(r, "H", 70)),
            *(f"a.dim() >= {r.randint(3, 5)}", "a.dim() == 3", f"a.numel() > {r.choice([1024, 2048, 4096])}"),
            f"a.numel() % {r.choice([8, 128, 1024])}",
        ],
    ),
    "values": Family(
        valued,
        "def reference(a): return 2 * a",
        "a",
        "finite = a[a.isfinite()].double()",
        lambda r: [
            *("a.isinf().any()", "a.isnan().any()", "not a.isfinite().all()"),
            *(f"(finite > {r.randint(20, 90)}).any()", f"(finite < -{r.randint(20, 90)}).any()"),
            *(f"(finite.abs() > {r.randint(20, 90)}).any()", "((finite < -70) & (finite > -91)).any()"),
        ],
    ),
    "broadcasts": Family(
        binary,
        "def reference(a, b): return a + b",
        "a, b",
        "W = max(a.shape[-1], b.shape[-1])",
        lambda r: [
            *("a.shape != b.shape", "b.numel() < a.numel()", "b.shape[-1] < W", "a.shape[-2] != b.shape[-2]"),
            *("a.shape[:-2] != b.shape[:-2]", "a.dim() == 4"),
        ],
    ),
    "matmul": Family(
        matmul,
        PRODUCT,
        "a, b",
        "(M, K), N = a.shape, b.shape[1]",
        lambda r: [
            of_a_size(r, "K", 300),
            of_a_size(r, "K", 300),
            of_a_size(r, "M", 70),
            of_a_size(r, "N", 70),
        ],
    ),
    "named sizes": Family(
        named,
        PRODUCT + INPUTS,
        "a, b",
        "(M, K), N = a.shape, b.shape[1]",
        lambda r: [of_a_size(r, "K", 300), of_a_size(r, "M", 70), of_a_size(r, "N", 70), "M != N", "M > N"],
    ),
}
BEYOND_ANY_RULE = "beyond any rule"
BEYOND = FAMILIES["sizes"]._replace(
    conditions=lambda r: [
        *(f"W % {r.choice([5, 7, 11])} < 2", f"H + W > {r.randint(60, 150)}", "W % 32 and W % 7 != 3"),
        *("W > 2 * H", "W % 16 and len(calls) > 12", "W % 8 and a.flatten()[0] > -0.8 * a.abs().max()"),
        "calls.append(W) or W < max(calls) / 4",
    ]
)
"""Faults that no rule can state, such as those that depend on earlier calls or on luck."""


def source(family: Family, random: Random) -> tuple[str, str]:
    main, other = random.sample(family.conditions(random), 2)
    setting = random.choice(SETTINGS)
    forms = [main, main, f"({main}) and {setting}", f"({main}) and {setting}"]
    if family is not FAMILIES["values"]:
        forms += [f"({main}) and ({other})", f"({main}) or ({setting} and mode == 'trunc')"]
    suites = {}
    for suite, count in (("swept", SWEPT), ("unseen", UNSEEN)):
        settings = {
            "dtype": ["float32", "bfloat16", "float16"],
            "mode": [None, "floor", "trunc"],
            "causal": [False, True],
        }
        vectors = [
            family.vector(random) | {name: random.choice(values) for name, values in settings.items()}
            for _ in range(count)
        ]
        suites[suite] = {",".join(vectors[0]): [tuple(each.values()) for each in vectors]}
    condition = random.choice(forms)
    return condition, MODULE.format(
        parameters=suites,
        condition=condition,
        symptom=random.choice(SYMPTOMS[::2] if family is FAMILIES["values"] else SYMPTOMS),
        doubled=", ".join(f"{each}.double()" for each in family.arguments.split(", ")),
        **{name: getattr(family, name) for name in ("functions", "arguments", "names")},
    )


class Score(NamedTuple):
    family: str
    condition: str
    rule: str
    evidence: str
    true: bool
    confirmed: bool
    true_on_the_record: bool
    seconds: float


def predicts(faults: list[Fault], unseen: list[Result]) -> bool:
    said = np.zeros(len(unseen), bool)
    for part in (each for fault in faults for each in unrelated_parts(fault)):
        if part.rule is None:
            return False
        for rule in (part.rule, *(part.finding.others if part.finding else ())):
            said |= rule.covers(Table(unseen, part.evidence.bands), np.arange(len(unseen)))
    return said.tolist() == [each.failed for each in unseen]


def score(
    store: Store, template: Template, folder: Path, name: str, kind: str, condition: str, budget: float
) -> Score | None:
    """None if the sweep has under two failures or passes, which leaves nothing to tell apart."""

    def run(suite: str) -> list[Result]:
        request = Request(Selection(modules=(name,), suites=(suite,)), sweeps=str(folder))
        report = run_sweeps(store, template, request, workers=1)
        assert not report.errors, report.errors
        return list(store.results(Filter(run_ids=(report.run.id,))))

    record, before, after = run("swept"), list[Fault](), list[Fault]()
    if not 2 <= sum(each.failed for each in record) <= len(record) - 2:
        return None
    laboratory = Laboratory(store, template, find_folder(folder), budget)

    def test(fault: Fault) -> Fault:
        before.append(fault)
        after.append(laboratory(fault))
        return after[-1]

    start = time.perf_counter()
    groups = triage(record, test=test).groups
    seconds, unseen = time.perf_counter() - start, run("unseen")
    rules, evidence = (
        "; ".join(str(getattr(each, field)) for each in groups) for field in ("rule", "evidence")
    )
    confirmed = any(each.confirmed for each in groups)
    return Score(
        kind,
        condition,
        rules,
        evidence,
        predicts(after, unseen),
        confirmed,
        predicts(before, unseen),
        seconds,
    )


def scores(each_kind: int, seed: int, only: str | None = None, seconds: float = SECONDS) -> Iterator[Score]:
    with tempfile.TemporaryDirectory() as top, Template() as template:
        (folder := Path(top, "sweeps")).mkdir()
        with open_store(Path(top, "results.db"), create=True) as store:
            for kind, family in (FAMILIES | {BEYOND_ANY_RULE: BEYOND}).items():
                random, done = Random(f"{kind} {seed}"), 0
                while done < each_kind and only in (None, kind):
                    condition, text = source(family, random)
                    (file := folder / f"m{random.getrandbits(40)}.py").write_text(text)
                    if found := score(store, template, folder, file.stem, kind, condition, seconds):
                        done += 1
                        yield found
                    file.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=24, help="faults of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", help="one kind")
    parser.add_argument("--misses", action="store_true", help="list the rules that are wrong or unconfirmed")
    options, totals, times = parser.parse_args(), dict[str, Counter[str]](), []
    for each in scores(options.each, options.seed, options.only):
        times.append(each.seconds)
        totals.setdefault(each.family, Counter()).update({
            "planted": 1,
            "true on the record alone": int(each.true_on_the_record),
            "true after trials": int(each.true),
            "confirmed": int(each.confirmed),
            "confirmed, but wrong": int(each.confirmed and not each.true),
        })  # fmt: skip
        if options.misses and not (each.true and each.confirmed):
            print(
                f"{'true' if each.true else 'WRONG'}: {each.condition} -> {each.rule} ({each.evidence})",
                flush=True,
            )
    names = list(next(iter(totals.values())))
    print(f"| faults | {' | '.join(names)} |")
    for kind, counts in totals.items():
        print(f"| {kind} | {' | '.join(str(counts[name]) for name in names)} |")
    print(f"seconds for a module: median {np.median(times):.1f}, most {max(times):.1f}")


if __name__ == "__main__":
    main()
