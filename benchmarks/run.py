"""Time opsweep's features beside their peers, and print a Markdown table."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from harness import TTNN_PYTHON, Row, Setting

SIZES = ("tiny", "typical", "large")
NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def line(row: Row) -> str:
    peer = f"{row.peer}: {duration(row.peer_seconds)}" if row.peer else ""
    ratio = f"{row.peer_seconds / row.seconds:.3g}x" if row.peer_seconds else ""
    goal = row.goal + {True: ": met", False: ": **missed**", None: ""}[row.met]
    case = f"{row.case} ({row.note})" if row.note else row.case
    return "| " + " | ".join([row.feature, case, duration(row.seconds), peer, ratio, goal]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--tt-metal", type=Path, help="a checkout, to time its tools as peers")
    parser.add_argument("--rows", action="store_true", help="print JSON Lines, from this interpreter only")
    args = parser.parse_args()
    if not args.rows:
        print("| feature | case | opsweep | peer | ratio | goal |\n" + "| --- " * 6 + "|")
    for name in args.names or NAMES:
        if args.rows:
            with tempfile.TemporaryDirectory() as folder:
                setting = Setting(Path(folder), tuple(args.sizes), args.tt_metal and args.tt_metal.resolve())
                for row in import_module(f"bench_{name}").measure(setting):
                    print("\n" + json.dumps(asdict(row)), flush=True)
            continue
        # A process each, so that no benchmark warms another up. `bench_ttnn_*` need ttnn's Python.
        command = [TTNN_PYTHON if name.startswith("ttnn") else sys.executable, __file__, name, "--rows"]
        command += ["--sizes", *args.sizes] + (["--tt-metal", args.tt_metal] if args.tt_metal else [])
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            for text in child.stdout:
                if text.startswith('{"feature"'):
                    print(line(Row(**json.loads(text))), flush=True)
        if child.returncode:
            sys.exit(f"benchmark {name} failed")


if __name__ == "__main__":
    main()
