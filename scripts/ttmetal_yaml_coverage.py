"""Count the YAML sweeps of a tt-metal checkout that run as they are, and say why each other one doesn't.

    python scripts/ttmetal_yaml_coverage.py CHECKOUT [--backend NAME] [--list]

A file counts if it is accepted, and each of its tests has a vector that reaches a verdict (a pass or a
mismatch). A test's first cases are tried from the smallest up, until one does.
"""

import argparse
import math
import re
import tempfile
from collections import Counter
from pathlib import Path

from opsweep.errors import InputError
from opsweep.isolation import Template
from opsweep.model import Result, Task
from opsweep.modules import find_folder
from opsweep.runner import Job, Pool
from opsweep.tenstorrent.ttmetal.yaml_sweeps import Case, read_cases

CASES = 24
TRIES = 8


def smallest_first(path: Path) -> list[list[Case]]:
    """Each test's cases."""
    tests: dict[str, list[Case]] = {}
    for case in read_cases(path, first=CASES):
        tests.setdefault(case.vector.suite, []).append(case)
    return [sorted(cases, key=lambda case: sum(map(math.prod, case.shapes))) for cases in tests.values()]


def try_all(tests: list[list[Case]], backend: str) -> dict[str, Result]:
    """The results, by vector id."""
    results: dict[str, Result] = {}
    with Template() as template, tempfile.TemporaryDirectory() as empty:
        pool = Pool(Job(find_folder(empty), backend, preload=("opsweep.trial:warm_up",)), template, None)
        for attempt in range(TRIES):
            open_tests = [cases for cases in tests if len(cases) > attempt and not verdict(cases, results)]
            # Later tries spread over the cases, in odd steps since a flag alternates from case to case.
            chosen = (cases[attempt * (len(cases) // TRIES | 1) % len(cases)] for cases in open_tests)
            tasks = {case.vector.id: Task(case.vector, case.data_seed) for case in chosen}
            results |= {each.vector_id: each for batch in pool.run(tasks.values()) for each in batch}
        pool.close()
    return results


def tried(cases: list[Case], results: dict[str, Result]) -> list[Result]:
    return [results[case.vector.id] for case in cases if case.vector.id in results]


def verdict(cases: list[Case], results: dict[str, Result]) -> Result | None:
    return next((each for each in tried(cases, results) if each.kind in (None, "mismatch")), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--backend", default="tensix")
    parser.add_argument("--list", action="store_true", help="print a line for each file")
    arguments = parser.parse_args()
    files = sorted(arguments.checkout.glob("tests/*/python_api_testing/**/*.yaml"))
    if not files:
        parser.error(f"{arguments.checkout} has no YAML sweeps under tests/*/python_api_testing")
    accepted, fates = {}, {}
    for path in files:
        try:
            accepted[path] = smallest_first(path)
        except InputError as error:
            fates[path] = ("refused", re.sub(r"^.*?\.yaml(, line \d+, [^:]*)?: ", "", str(error)))
    results = try_all([cases for tests in accepted.values() for cases in tests], arguments.backend)
    for path, tests in accepted.items():
        verdicts = [verdict(cases, results) for cases in tests]
        if None in verdicts:
            fates[path] = ("no verdict", tried(tests[verdicts.index(None)], results)[0].message)
        else:
            fates[path] = ("run", next((f"mismatch: {v.message}" for v in verdicts if v and v.failed), ""))
    for path in files if arguments.list else ():
        print(path.relative_to(arguments.checkout), *fates[path], sep="\t")
    reasons = Counter((fate, why[:100]) for fate, why in fates.values() if fate != "run")
    for (fate, why), count in reasons.most_common():
        print(f"{count:5}  {fate}: {why}")
    for fate, count in Counter(fate for fate, _ in fates.values()).most_common():
        print(f"{count:5} of {len(files)} ({count / len(files):.1%})  {fate}")


if __name__ == "__main__":
    main()
