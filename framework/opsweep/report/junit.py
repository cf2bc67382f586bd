"""JUnit XML: a test suite for each module, suite, tag and backend, and a test case for each result."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from typing import IO
from xml.sax.saxutils import escape, quoteattr

from msgspec.structs import replace

from opsweep.model import FAILURES, METRICS, Result
from opsweep.store import Count, Filter, Store
from opsweep.values import Where, plain, show

_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_NAME = 200
_ATTRIBUTES = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def write_junit(
    out: IO[str],
    store: Store,
    chosen: Filter,
    where: Where,
    counted: Iterable[Count],
    repro: Callable[[Result], str],
) -> None:
    """Every result goes in. They are streamed, so memory doesn't grow with their number."""
    out.write('<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="opsweep">\n')
    suites = sorted({(each.module, each.suite, each.backend, each.tag) for each in counted})
    tagged = len({tag for *_, tag in suites}) > 1
    for module, suite, backend, tag in suites:
        name = ".".join([module, suite, backend, tag] if tagged else [module, suite, backend])
        narrowed = replace(chosen, modules=(module,), suites=(suite,), backend=backend, tag=tag)
        results = (each for each in store.results(narrowed) if not where or where.matches(each.params))
        _write_suite(out, _legal(quoteattr(name)), results, repro)
    out.write("</testsuites>\n")


def _write_suite(out: IO[str], name: str, results: Iterable[Result], repro: Callable[[Result], str]) -> None:
    verdicts, seconds = Counter[str](), 0.0
    # The totals stand before the cases, and a run that is under way would outdate any that were asked for.
    with tempfile.TemporaryFile("w+", encoding="utf-8") as cases:
        for each in results:
            verdicts[verdict := _verdict(each)] += 1
            seconds += each.duration_ms / 1000
            cases.write(_legal(_case(each, name, verdict, repro)))
        totals = "".join(f' {attribute}="{verdicts[verdict]}"' for verdict, attribute in _ATTRIBUTES.items())
        out.write(f'<testsuite name={name} tests="{verdicts.total()}"{totals} time="{seconds:.3f}">\n')
        cases.seek(0)
        shutil.copyfileobj(cases, out)
    out.write("</testsuite>\n")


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
        why = "expected failure" if result.failed else result.kind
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
