import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

import opsweep
from opsweep.cli import options, subject_options
from opsweep.errors import InputError

_LOG_SECONDS = 30.0
_ROUNDED = 0.5


def _intervals(_ctx: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[Any]:
    intervals = []
    for text in texts:
        try:
            low, high = (float.fromhex(end) if "x" in end.lower() else float(end) for end in text.split(","))
        except (ValueError, OverflowError):
            raise InputError(f"--between takes two numbers, as in -1,1; not {text!r}") from None
        intervals.append((low, high))
    return intervals


@click.command(
    "accuracy",
    epilog="""\b
Examples:
  opsweep accuracy exp
  opsweep accuracy gelu --dtype bfloat16,float16 --plot gelu.png
  opsweep accuracy exp --dtype float32 --between -1,1
  opsweep accuracy atan2 --pin vectors/atan2.jsonl
  opsweep accuracy mul --set scalar=3 --backend tensix
  opsweep accuracy --module-name my_kernel --ulp 1""",
)
@subject_options.subject
@subject_options.dtypes("bfloat16")
@click.option(
    "--between",
    multiple=True,
    callback=_intervals,
    metavar="LOW,HIGH",
    help="Only these inputs. Give it twice for one interval per input.",
)
@click.option("--output", type=click.IntRange(0), default=0, metavar="N", help="Which output.  [default: 0]")
@click.option("--ulp", type=click.FloatRange(0), metavar="X", help="Exit with 1 if any error is larger.")
@click.option(
    "--worst", type=click.IntRange(0), default=5, metavar="N", help="How many inputs to list.  [default: 5]"
)
@click.option(
    "--pin", type=click.Path(path_type=Path), metavar="FILE", help="Add the listed inputs to it, as vectors."
)
@click.option(
    "-o", "--plot", type=click.Path(path_type=Path), metavar="FILE", help="Plot to a PNG, SVG or PDF."
)
@click.option("--workers", type=click.IntRange(1), metavar="N", help="[default: one per core, or per device]")
@options.seconds("--timeout", "For each call of the op or its reference.  [default: 300]", default=300)
@options.output_format
def command(
    op: str | None, op_argument: str | None, store: str | None, output_format: str, **given: Any
) -> None:
    """Measure an elementwise op's error on every input.

    Runs a unary op on every value of a format of up to 32 bits, or a binary op on every pair of 16-bit or
    8-bit values. Gives the error in ULP by input range, the worst inputs, the bias and the monotonicity.
    Correct rounding is within 0.5 ULP.
    """
    from opsweep.cli.output import command_line, emit, say

    with _shown_progress() as progress:
        found = opsweep.accuracy(subject_options.named_op(op, op_argument), progress=progress, **given)

    records = [each.record() for each in found]
    if output_format == "csv":
        names = ("op", "backend", "dtype")
        records = [{name: each[name] for name in names} | band for each in records for band in each["bands"]]
    emit(records, output_format, partial(_show, module=given["module"]))
    if given["plot"]:
        say(f"wrote {given['plot']}")
    if given["pin"] and any(each.worst or each.wrong for each in found):
        device = ["--device", given["device"]] if given["device"] else []
        say(f"next: {command_line('run', '--vectors', str(given['pin']), *device)}")
    elif given["pin"]:
        say("there is no input to pin")
    if (ulp := given["ulp"]) is not None and (worst := max(each.worst_ulp for each in found)) > ulp:
        say(f"the worst error, {worst:.9g} ULP, is past the limit of {ulp:g}")
        raise click.exceptions.Exit(1)


@contextmanager
def _shown_progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal; a line now and then in a log."""
    from opsweep.cli.output import say

    if not sys.stderr.isatty():
        logged = time.monotonic()

        def log(dtype: str, done: int, total: int) -> None:
            nonlocal logged
            if time.monotonic() > logged + _LOG_SECONDS:
                logged = time.monotonic()
                say(f"{dtype}: {done:,}/{total:,} inputs")

        yield log
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("starting", total=None)

        def draw(dtype: str, done: int, total: int) -> None:
            if bar.tasks[0].description != dtype:
                bar.reset(task, description=dtype, total=total)
            bar.update(task, completed=done)

        yield draw


def _show(records: Iterable[Any], module: str | None) -> None:
    from opsweep.cli.output import print_table, print_text

    for at, each in enumerate(records):
        if at:
            click.echo()
        print_text((f"{module}: " if module else "") + "\n".join(_headline(each)))
        bands = [_short(band | {"rounded": int(1000 * band["rounded"]) / 10}) for band in each["bands"]]
        headings = {"low": "from", "high": "to", "values": "values", "worst_ulp": "worst ULP"}
        headings |= {"mean_ulp": "mean", "bias": "bias", "rounded": "% rounded", "note": "note"}
        samples = [
            sample | {name: _exact(sample[name]) for name in ("input", "got", "expected")}
            for sample in (*each["wrong"], *each["worst"])
        ]
        # There are 169 pairs of special values, so only the bad ones are shown.
        specials = [
            _short(special)
            for special in each["specials"]
            if isinstance(special["input"], float) or special["ulp"] > _ROUNDED
        ]
        results = {"got": "got", "expected": "expected", "ulp": "ULP"}
        for rows, columns in (
            (bands, headings),
            (samples, {"input": "worst input"} | results),
            (specials, {"name": "input"} | results),
        ):
            if rows:
                click.echo()
                print_table(rows, columns)


def _headline(found: dict[str, Any]) -> Iterator[str]:
    output = f", output {found['output']} of {found['outputs']}" if found["outputs"] > 1 else ""
    worst = f"at worst {found['worst_ulp']:.4g} ULP"
    yield f"{found['op']} in {found['dtype']} on {found['backend']}{output}: {worst}"
    where = " by ".join(f"[{_exact(ends)}]" for ends in found["between"])
    tried = f"{found['values']:,} inputs" + (f" in {where}" if where else "")
    yield f"{tried}; {found['misrounded']:,} not correctly rounded"
    if found["reference_dtype"] != "float64":
        yield f"the reference gives {found['reference_dtype']}, so its own rounding is part of each error"
    if found["mean_ulp"] is not None:
        bias = f"bias {found['bias']:+.3g}, or {found['magnitude_bias']:+.3g} in magnitude"
        yield f"mean error {found['mean_ulp']:.3g} ULP; {bias}"
    if math.isinf(found["worst_ulp"]):
        yield f"wrong NaNs: {found['wrong_nans']:,}; wrong infinities: {found['wrong_infinities']:,}"
    if first := found["first_reversal"]:
        start, end = (
            f"f({_exact(x)}) = {_exact(y)}" for x, y in zip(first["inputs"], first["got"], strict=True)
        )
        yield f"not monotone: {found['reversals']:,} reversal(s), the first from {start} to {end}"
    else:
        yield "monotone wherever the reference is"


def _exact(value: Any) -> str:
    """Nine digits tell any two float32 values apart."""
    return f"{value:.9g}" if isinstance(value, float) else ", ".join(map(_exact, value))


def _short(record: dict[str, Any]) -> dict[str, Any]:
    return {name: float(f"{each:.4g}") if isinstance(each, float) else each for name, each in record.items()}
