#!/usr/bin/env python
"""Count how much of a tt-metal checkout opsweep generates, and how much ttnn-cpu brings to a verdict.

Run it with a Python that has ttnn. It writes no store. Each module runs sampled valid vectors, two at a
time, until one of them passes or fails its comparison.
"""

import argparse
import resource
import sys
from collections import Counter, defaultdict
from itertools import chain, zip_longest
from pathlib import Path
from statistics import mean

from opsweep.generation import generate
from opsweep.generation.thinning import Thinning
from opsweep.isolation import Template, call_each, cpu_count
from opsweep.model import Result, Selection, Task, Vector
from opsweep.modules import SweepFolder, find_folder, load_sweep
from opsweep.runner.job import Job
from opsweep.runner.pool import Pool
from opsweep.values import data_seed, dumps, loads


def count_changed_values(folder: SweepFolder, module: str) -> tuple[int, int]:
    """How many of a module's values there are, and how many don't come back from their stored text."""
    sweep = load_sweep(folder, module)
    axes = [axis for suite in sweep.suites.values() if isinstance(suite, list) for axis in suite]
    values = [value for axis in axes for value in axis.values]
    again = [loads(dumps(value, sweep.objects), sweep.objects) for value in values]
    return len(values), sum(repr(before) != repr(after) for before, after in zip(values, again, strict=True))


def report_generation(folder: SweepFolder, selection: Selection) -> None:
    # Children find a function by its module's name, which `__main__` is not.
    from ttmetal_coverage import count_changed_values

    with Template() as template:
        first = generate(None, folder, selection, template)
    with Template() as template:
        second = generate(None, folder, selection, template)
        calls = [(folder, module) for module in second.modules]
        counts = list(call_each(template, count_changed_values, calls, cpu_count(), 600))
    suites = [each.suite for each in first.suites]
    moved = {suite.digest for suite in suites} ^ {each.suite.digest for each in second.suites}
    checked = [each for each in counts if isinstance(each, tuple)]
    print(f"modules that import: {len(first.modules)} of {len(selection.pick_modules(folder.names()))}")
    print(f"modules with vectors: {len({suite.module for suite in suites})}, in {len(suites)} suites")
    print(f"vectors: {sum(suite.size for suite in suites):,}, invalid: {sum(s.invalid for s in suites):,}")
    print(f"suites whose ids differ in a second process: {len(moved) // 2}")
    print(f"axis values: {sum(n for n, _ in checked):,}, changed by the store: {sum(n for _, n in checked)}")
    for error in (*first.errors, *(each for each in counts if not isinstance(each, tuple))):
        print(f"  {error}")


def has_verdict(results: list[Result]) -> bool:
    """A module's own failed assertion is a verdict too."""
    return any(
        each.kind in (None, "mismatch") or each.message.startswith("AssertionError") for each in results
    )


def run_samples(folder: SweepFolder, selection: Selection, most: int) -> dict[str, list[Result]]:
    by_suite: dict[str, list[list[Vector]]] = defaultdict(list)
    results: dict[str, list[Result]] = {name: [] for name in selection.pick_modules(folder.names())}
    with Template() as template:
        generate(
            None,
            folder,
            selection,
            template,
            Thinning(sample=most),
            on_suite=lambda it: by_suite[it.suite.module].append([v for v in it.vectors() if not v.invalid]),
        )
        samples = {
            module: [vector for vector in chain(*zip_longest(*suites)) if vector][:most]
            for module, suites in by_suite.items()
        }
        pool = Pool(Job(folder, "ttnn-cpu"), template)
        try:
            for start in range(0, most, 2):
                open_modules = [module for module in samples if not has_verdict(results[module])]
                print(f"{len(open_modules)} modules to try", file=sys.stderr)
                vectors = [vector for module in open_modules for vector in samples[module][start : start + 2]]
                tasks = [Task(vector, data_seed(vector.id, 0)) for vector in vectors]
                for result in chain.from_iterable(pool.run(tasks)):
                    results[result.module].append(result)
        finally:
            pool.close()
    return results


def report_verdicts(results: dict[str, list[Result]]) -> None:
    for title, prefix in (("eltwise modules", "eltwise."), ("all modules", "")):
        if reached := [has_verdict(each) for module, each in results.items() if module.startswith(prefix)]:
            print(f"{title} with a verdict: {sum(reached)} of {len(reached)} ({mean(reached):.1%})")
    for (status, kind), count in Counter((r.status, r.kind) for r in chain(*results.values())).most_common():
        print(f"  {count:5} {status} {kind or ''}")
    print("modules without one:")
    for module, each in results.items():
        if not has_verdict(each):
            why = f"{each[0].status}: {each[0].message:.160}" if each else "no valid vector"
            print(f"  {module}: {why}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--module-name", action="append", default=[], help="a name, prefix or glob")
    parser.add_argument("--vectors", type=int, default=12, help="the most to try for one module")
    parser.add_argument("--memory", type=int, default=10, help="GB of address space for each worker")
    parser.add_argument("--only", choices=("generate", "run"))
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (args.memory * 2**30,) * 2)
    folder, selection = find_folder(args.checkout), Selection(modules=tuple(args.module_name))
    if args.only != "run":
        report_generation(folder, selection)
    if args.only != "generate":
        report_verdicts(run_samples(folder, selection, args.vectors))


if __name__ == "__main__":
    main()
