"""Check that time and memory grow no faster than the data, from 1 to 10 million results.

They come in ten runs, and none supersedes another, which is the worst case for queries.
It takes many minutes, and about 4 GB of disk for each store in turn.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from loading import QUERIES, STORES, empty_store, write

from opsweep.store import open_store

_READ = "import sys, opsweep.store as s; print(sum(1 for _ in s.open_store(sys.argv[1]).results(s.Filter())))"
# A child's peak counts the memory of the process that forked it, so a small one does that.
_WATCH = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""
Cost = tuple[float, float, float]
"""Seconds, CPU seconds outside the server, and peak MB."""


def cost(*arguments: object) -> Cost:
    start = time.perf_counter()
    used = subprocess.check_output([sys.executable, "-c", _WATCH, sys.executable, *map(str, arguments)])
    return time.perf_counter() - start, *map(float, used.split())


def measure(kind: str, sizes: tuple[int, int]) -> dict[str, list[Cost]]:
    costs: dict[str, list[Cost]] = {}
    with tempfile.TemporaryDirectory() as folder, empty_store(kind, Path(folder)) as url:
        seconds, began = 0.0, time.process_time()
        for start, stop in zip((0, *sizes), sizes, strict=False):
            with open_store(url, create=True) as store:
                for at in range(start, stop, sizes[0]):
                    seconds += write(store, f"run-{at}", at, at + sizes[0])
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            costs.setdefault("write all", []).append((seconds, time.process_time() - began, peak))
            for name, words in QUERIES.items():
                costs.setdefault(name, []).append(cost("-m", "opsweep", *words, "--store", url))
            costs.setdefault("read all", []).append(cost("-c", _READ, url))
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES)
    parser.add_argument("--results", type=int, default=10_000_000)
    args = parser.parse_args()
    sizes = args.results // 10, args.results // 10 * 10
    print(f"| store | job | {sizes[0]:,} results | {sizes[1]:,} results | growth |\n" + "| --- " * 5 + "|")
    for kind in args.stores:
        for job, (small, large) in measure(kind, sizes).items():
            cells = ["{:.2f} s, {:.2f} s of CPU, {:.0f} MB".format(*each) for each in (small, large)]
            growth = ", ".join(f"{after / before:.1f}x" for before, after in zip(small, large, strict=True))
            print(f"| {kind} | {job} | {' | '.join(cells)} | {growth} |", flush=True)


if __name__ == "__main__":
    main()
