"""What a report says of stores that are made up here, large ones among them."""

import math
import shlex
from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.baseline import Entry, write_baseline
from opsweep.model import Failure, Result, Run, Selection
from opsweep.report import dataset, write_reports
from opsweep.report.sample import LIMITS, read_sample
from opsweep.store import open_store
from opsweep.values import Where, dumps, vector_id


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path / "store.db", create=True) as opened:
        yield opened


@pytest.fixture
def report(store, tmp_path):
    def report(form="markdown", baseline=None, **selection):
        options = {"sweeps": None, "replay_seconds": None, "command_line": lambda *words: shlex.join(words)}
        write_reports(
            store.url, {tmp_path / "out.html": form}, Selection(**selection), baseline=baseline, **options
        )
        return tmp_path / "out.html" if form == "html" else (tmp_path / "out.html").read_text()

    return report


def result(run, n, failed, module="m", backend="torch", **fields):
    params = dumps({"op": module, "n": n, "dtype": ("bfloat16", "float32")[n % 2]} | fields.pop("params", {}))
    verdict = (
        {"status": "FAIL_ASSERT_EXCEPTION", "kind": "mismatch", "failure": Failure("inaccurate")}
        if failed
        else {"status": "PASS", "kind": None}
    )
    place = (run, vector_id(module, "s", params), 0, module, "s", "t", params, backend, "cpu")
    return Result(*place, data_seed=2**62 + n, time=0, **verdict | fields)


def add_run(store, results, finished=1.0):
    started = len(store.runs())
    store.put_run(Run(results[0].run_id, started, finished, "t", results[0].backend))
    store.append([replace(each, time=started) for each in results])


def test_each_backend_is_compared_with_its_own_earlier_run(store, report):
    add_run(store, [result("a", n, n == 0) for n in range(4)])
    assert "No earlier run has the suites of run a" in report()
    add_run(store, [result("b", n, n == 1) for n in range(4)])
    add_run(store, [result("c", n, n == 2, backend="tensix") for n in range(4)])
    summary = report()
    assert "2 of 8 results failed, 1 of them new" in summary and "**1 fixed**" in summary
    assert "run b with a" in summary and "No earlier run has the suites of run c" in summary
    assert "1 of 4 results failed\n" in report(run_id="a")


def test_old_failures_are_not_called_new_after_a_run_of_one_vector(store, report):
    for run, count in [("a", 4), ("debug", 1), ("b", 4)]:
        add_run(store, [result(run, n, n > 0) for n in range(count)])
    summary = report()
    assert "3 of 4 results failed\n" in summary and "3 failing, and not in the earlier run" in summary


def test_a_baseline_takes_the_place_of_the_earlier_run(store, report, tmp_path):
    accepted = [result("old", n, n == 0) for n in range(5)]
    baseline = tmp_path / "baseline.jsonl"
    write_baseline(
        baseline, [Entry("m", "s", each.vector_id, "torch", "cpu", each.status) for each in accepted]
    )
    for run in "ab":
        add_run(store, [result(run, n, n < 2) for n in range(4)])
    assert "Nothing has changed" in report()
    for summary in (report(baseline=baseline), report(baseline=baseline, run_id="b")):
        assert "2 of 4 results failed, 1 of them new" in summary and "no result for 1 vector" in summary


def test_a_mistake_in_the_sweep_is_an_error_and_no_failure_of_the_op(store, report):
    mistake = result("a", 1, False, status="NOT_RUN", kind="module", message="reference: no such dim")
    add_run(store, [result("a", 0, False), mistake])
    summary = report()
    assert "✅" not in summary and "Failure groups" not in summary
    assert "1 vector could not be run, for a mistake in the sweep, such as: reference: no such dim" in summary
    assert 'failures="0" errors="1" skipped="0"' in report("junit")


def test_a_run_that_is_not_whole_gets_no_tick(store, report):
    down = result("a", 1, False, status="NOT_RUN", kind="infrastructure", message="no card")
    add_run(store, [result("a", 0, False), down], finished=None)
    summary = report()
    assert "✅" not in summary and "has not finished" in summary and "1 vector could not be run" in summary
    assert 'errors="1"' in report("junit")
    add_run(store, [result("b", n, False) for n in range(2)])
    assert report().startswith("## ✅ opsweep: No failure in 2 results")


@pytest.fixture
def large(store, monkeypatch):
    """Ten times the limits: a huge module with a rare failure, one that fails a lot, and a tiny one."""
    monkeypatch.setattr("opsweep.report.sample.LIMITS", {key: limit // 30 for key, limit in LIMITS.items()})
    monkeypatch.setattr("opsweep.report.sample.EXACT_UP_TO", 1000)
    results = [result("a", n, n == 77, "huge") for n in range(6000)]
    results += [result("a", n, n % 2, "bad") for n in range(4000)]
    add_run(store, results + [result("a", n, n == 0, "tiny") for n in range(4)])


@pytest.mark.parametrize("where", [(), ("dtype=float32",)])
def test_the_sample_is_bounded_and_its_weights_add_up(store, large, where):
    selection = Selection(where=where)
    counted = query.counts(store, selection)
    sample = read_sample(store, query.resolve(store, selection), Where(where), counted)
    weights = Counter()
    for each, weight in zip(sample.results, sample.weights, strict=True):
        weights[each.module, each.status] += weight
    assert dict(weights) == pytest.approx({(each.module, each.status): each.results for each in counted})
    assert 400 < len(sample.results) < 1100
    assert {
        weight for each, weight in zip(sample.results, sample.weights, strict=True) if each.module == "tiny"
    } == {1}


def test_a_large_report_has_exact_totals_hides_no_rare_failure_and_says_what_it_left_out(
    large, report, open_page
):
    page = open_page(report("html"))
    assert page.inner_text("h1") == "2,002 of 10,004 results failed"
    assert page.locator(".group .count").first.inner_text() in ("~2,000", "~2,001")
    assert "of the 2,002 failures" in page.inner_text(
        "#left-out"
    ) and "a sample of about 10,004" in page.inner_text("#shown")
    lines = [
        " ".join(text.split())
        for text in page.locator(".heatmap").first.locator("tbody tr").all_inner_texts()
    ]
    assert lines == ["bad ~100% ~0%", "tiny 50% 100%", "huge ~100% ~99%"]


def test_what_is_new_is_exact_in_a_large_report(store, large, report):
    add_run(store, [result("b", n, n in (5, 6), "huge") for n in range(6000)])
    summary = report()
    assert "**2 newly failing**: huge (2)" in summary and "**1 fixed**: huge (1)" in summary


def test_text_that_does_not_compress_cannot_swell_the_page(store, report, open_page, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_BYTES", 200_000)
    monkeypatch.setattr(dataset, "MAX_TEXT", 50_000)
    noise = lambda size: Random(next(seeds)).randbytes(size).hex()  # noqa: E731
    seeds = iter(range(10_000))
    texts = [{"trace": noise(2000), "params": {"a": noise(500), "b": noise(500)}} for _ in range(1000)]
    add_run(store, [result("a", n, True, **each) for n, each in enumerate(texts)])
    file = report("html")
    assert file.stat().st_size < 300_000
    left_out = open_page(file).inner_text("#left-out")
    assert "of the 1,000 failures" in left_out and "lack their traceback" in left_out


def test_figures_that_are_not_finite_and_huge_seeds_survive(store, report, open_page):
    figures = [math.nan, math.inf, 0.0, None, 5.0]
    add_run(
        store, [result("a", n, True, ulp=each, pcc=each, floor_pcc=each) for n, each in enumerate(figures)]
    )
    page = open_page(report("html"))
    page.click("th[data-sort=ulp]")
    assert page.locator("#rows td:nth-child(6)").all_inner_texts() == ["0", "5", "nan", "inf", ""]
    page.fill("#search", str(2**62 + 1))
    assert page.inner_text("#shown") == "1\N{EN DASH}1 of 1"
