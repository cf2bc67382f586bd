"""JUnit XML: a test suite for each module, suite, tag and backend, and a test case for each result."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import IO
from xml.sax.saxutils import escape, quoteattr

from msgspec.structs import replace

from opsweep.model import FAILURES, METRICS, PASSES, Result
from opsweep.query import Gap
from opsweep.store import Count, Filter, Store
from opsweep.values import Where, plain, show

_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_OPENING = '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="opsweep">\n'
_LONGEST_NAME = 200
_ATTRIBUTES = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_MOST_BYTES = 29_000_000
"""GitLab takes no file of 30 MB or more."""
_BYTES_A_SUMMARY = 250
"""For a case that stands for many, without the name of its suite."""


def write_junit(
    out: IO[str],
    store: Store,
    chosen: Filter,
    where: Where,
    counted: Iterable[Count],
    repro: Callable[[Result], str],
    gaps: Sequence[Gap],
    outdated: Callable[[str], str],
) -> None:
    """Every result counts. They are streamed, so memory doesn't grow with their number.

    `outdated` says, for a run's id, why its passes are none of this code's.
    """
    suites = sorted({(each.module, each.suite, each.backend, each.tag) for each in counted})
    named_by = 4 if len({tag for *_, tag in suites}) > 1 else 3
    names = [_legal(quoteattr(".".join(each[:named_by]))) for each in suites]

    def results(module: str, suite: str, backend: str, tag: str) -> Iterable[Result]:
        narrowed = replace(chosen, modules=(module,), suites=(suite,), backend=backend, tag=tag)
        for each in store.results(narrowed):
            if where and not where.matches(each.params):
                continue
            if each.status in PASSES and (why := outdated(each.run_id)):
                message = f"it passed in run {each.run_id}, which tested other code: {why}"
                each = replace(each, status="NOT_RUN", kind=None, message=message)
            yield each

    out.write(_OPENING)
    _write_gaps(out, gaps)
    start = out.tell()
    usable = _MOST_BYTES - start - sum(5 * (_BYTES_A_SUMMARY + len(name.encode())) for name in names)
    room = usable
    for name, suite in zip(names, suites, strict=True):
        if (room := _write_suite(out, name, results(*suite), repro, room, whole=True)) < 0:
            break
    if room < 0:
        out.seek(start)
        out.truncate()
        room = 0
        for name, suite in zip(names, suites, strict=True):
            # A share each, so that one suite's failures don't crowd out another's.
            room = _write_suite(out, name, results(*suite), repro, room + usable // len(suites), whole=False)
    out.write("</testsuites>\n")


def write_junit_error(out: IO[str], text: str) -> None:
    out.write(_OPENING)
    _write_gaps(out, [Gap("", "", text)])
    out.write("</testsuites>\n")


def _write_gaps(out: IO[str], gaps: Sequence[Gap]) -> None:
    """What has no result has no case, and CI would take that for a pass."""
    if not gaps:
        return
    out.write(
        f'<testsuite name="opsweep" tests="{len(gaps)}" failures="0" errors="{len(gaps)}" skipped="0">\n'
    )
    for each in gaps:
        name, message = quoteattr(each.text[:_LONGEST_NAME]), quoteattr(each.text)
        out.write(
            _legal(f'<testcase classname="opsweep" name={name}><error message={message}/></testcase>\n')
        )
    out.write("</testsuite>\n")


def _write_suite(
    out: IO[str], name: str, results: Iterable[Result], repro: Callable[[Result], str], room: int, whole: bool
) -> int:
    """Gives the bytes that are left of `room`. If it can't be written `whole`, that is negative.

    Without `whole`, only failures and errors get cases of their own, for as long as there is room.
    """
    verdicts, unlisted, seconds, full = Counter[str](), Counter[str](), 0.0, False
    # The totals stand before the cases, and a run that is under way would outdate any that were asked for.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as cases:
        for each in results:
            verdicts[verdict := _verdict(each)] += 1
            seconds += each.duration_ms / 1000
            if whole or (verdict in ("failure", "error") and not full):
                case = _legal(_case(each, name, verdict, repro))
                if not (full := (size := len(case.encode())) > room):
                    room -= size
                    cases.write(case)
                    continue
                if whole:
                    return -1
            unlisted[verdict] += 1
        cases.writelines(_summary(name, verdict, count) for verdict, count in unlisted.items())
        totals = "".join(f' {attribute}="{verdicts[verdict]}"' for verdict, attribute in _ATTRIBUTES.items())
        out.write(f'<testsuite name={name} tests="{verdicts.total()}"{totals} time="{seconds:.3f}">\n')
        cases.seek(0)
        shutil.copyfileobj(cases, out)
    out.write("</testsuite>\n")
    return room


def _summary(suite: str, verdict: str, count: int) -> str:
    opening = f'<testcase classname={suite} name="{count:,} unlisted {_ATTRIBUTES.get(verdict, "passes")}"'
    if not verdict:
        return f"{opening}/>\n"
    return f'{opening}><{verdict} message="too many for one file; `opsweep query` lists them"/></testcase>\n'


def _verdict(result: Result) -> str:
    if result.status in FAILURES:
        return "failure"
    if result.kind in ("infrastructure", "module"):
        return "error"
    return "skipped" if result.status in ("XFAIL", "NOT_RUN") else ""


def _case(result: Result, suite: str, verdict: str, repro: Callable[[Result], str]) -> str:
    params = [f"{name}={show(value)}" for name, value in plain(result.params).items()]
    identity = f"{result.vector_id} #{result.repeat}" if result.repeat else result.vector_id
    name = f"{' '.join(params)[:_LONGEST_NAME]} [{identity}]"
    opening = f'<testcase classname={suite} name={quoteattr(name)} time="{result.duration_ms / 1000:.3f}"'
    if not verdict:
        return f"{opening}/>\n"
    summary = result.message.strip().partition("\n")[0]
    if verdict == "skipped":
        why = "expected failure" if result.failed else result.kind or "not run"
        return f"{opening}><skipped message={quoteattr(f'{why}: {summary}')}/></testcase>\n"
    facts = [
        f"{name}={value}"
        for name in ("run_id", "arch", "kind", "data_seed", *METRICS)
        if (value := getattr(result, name)) is not None
    ]
    parts = [result.message, "\n".join(params), "\n".join(facts), result.trace]
    if result.failed:
        parts.append(repro(result))
    text = escape("\n\n".join(part.rstrip() for part in parts if part))
    attributes = f"type={quoteattr(result.status)} message={quoteattr(summary)}"
    return f"{opening}><{verdict} {attributes}>{text}</{verdict}></testcase>\n"


def _legal(text: str) -> str:
    """XML can't hold most control characters, even escaped, and a kernel's messages may be full of them."""
    return _ILLEGAL.sub(lambda found: ascii(found[0])[1:-1], text)
