"""How many faults the module that `opsweep new` writes finds, unedited, and how many sound kernels it fails.

Each folder in faults is a set, and each file in it is one case. Its docstring says what the fault is, and
ends with the address of the report that it imitates. It defines the functions `faulty` and `sound`, and
either `op`, a name in the catalog, or the function `reference`. It may set `backend`. A file that starts with
`_` serves the others.
"""

import argparse
import ast
import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

FAULTS = Path(__file__).parent / "faults"
SETS = ("first", "second", "third")
KERNELS = ("faulty", "sound")


@dataclass(frozen=True)
class Sweep:
    case: str
    kernel: str
    status: int
    """Of `opsweep run`, or of `opsweep new` if that failed."""
    seconds: float
    """Of `opsweep run`."""
    detail: str

    @property
    def is_right(self) -> bool:
        return self.status == (1 if self.kernel == "faulty" else 0)


def options_for(file: Path, kernel: str) -> list[str]:
    options = ["--kernel", f"{file.stem}:{kernel}"]
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) in ("op", "backend"):
            options += [f"--{name}", ast.literal_eval(node.value)]
    return options if "--op" in options else [*options, "--reference", f"{file.stem}:reference"]


def sweep(file: Path, kernel: str, project: Path, workers: int) -> Sweep:
    def opsweep(*args: str) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", "opsweep", *args]
        return subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)

    module = f"{file.stem}_{kernel}"
    made = opsweep("new", module, *options_for(file, kernel))
    if made.returncode:
        return Sweep(file.stem, kernel, 2, 0, made.stderr.strip())
    start = time.perf_counter()
    ran = opsweep("run", "--module-name", module, "--workers", str(workers), "--format", "json")
    seconds = time.perf_counter() - start
    suites = json.loads(ran.stdout or "[]")
    failed = ", ".join(f"{each['failed']} in {each['suite']}" for each in suites if each["failed"])
    return Sweep(
        file.stem, kernel, ran.returncode, seconds, ran.stderr.strip() if ran.returncode > 1 else failed
    )


def report(name: str, sweeps: list[Sweep]) -> str:
    faulty, sound = ([each for each in sweeps if each.kernel == kernel] for kernel in KERNELS)
    found, slowest = sum(each.is_right for each in faulty), max(sweeps, key=lambda each: each.seconds)
    lines = [
        f"{name} set: found {found} of {len(faulty)} faults ({found / max(len(faulty), 1):.1%}), "
        f"failed {sum(not each.is_right for each in sound)} of {len(sound)} sound kernels, "
        f"slowest {slowest.seconds:.1f} s ({slowest.case})"
    ]
    lines += [f"  missed: {each.case}" for each in faulty if not each.is_right]
    lines += [f"  false alarm: {each.case}" for each in sound if not each.is_right]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a set or a case; default: all")
    parser.add_argument("--only", choices=KERNELS, help="sweep one kernel of each case")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the modules and results there")
    args = parser.parse_args()
    cases = sorted(file for name in SETS for file in (FAULTS / name).glob("[!_]*.py"))
    if unknown := set(args.names) - {*SETS, *(file.stem for file in cases)}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    cases = [file for file in cases if not args.names or {file.stem, file.parent.name} & set(args.names)]

    reports = []
    with tempfile.TemporaryDirectory() as scratch:
        for folder in dict.fromkeys(file.parent for file in cases):
            project, sweeps = (args.keep or Path(scratch)) / folder.name, []
            shutil.copytree(folder, project)
            (project / "sweeps").mkdir()  # or a project in a folder above it would be used
            for file in (each for each in cases if each.parent == folder):
                for kernel in [args.only] if args.only else KERNELS:
                    sweeps.append(done := sweep(file, kernel, project, args.workers))
                    word = "right" if done.is_right else "WRONG"
                    print(
                        f"{word} {done.case:36} {kernel:6} {done.seconds:5.1f} s  {done.detail}", flush=True
                    )
            reports.append(report(folder.name, sweeps))
    print("\n".join(["", *reports]))


if __name__ == "__main__":
    main()
