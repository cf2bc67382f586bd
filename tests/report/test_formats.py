import shlex
from collections import Counter
from xml.etree import ElementTree

from markdown_it import MarkdownIt

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_junit_has_every_result_with_its_verdict(history):
    suites = {each.get("name"): each for each in ElementTree.parse(history.root / "junit.xml").getroot()}
    totals = {
        name: [int(suite.get(key)) for key in ("tests", "failures", "errors", "skipped")]
        for name, suite in suites.items()
    }
    assert totals == {
        "<u>markup.<b>suite</b>.torch": [6, 2, 0, 2],
        "mine.exp.nightly.torch": [16, 4, 0, 0],
        "padded.nightly.tensix": [2, 0, 0, 0],
        "padded.xfail.tensix": [1, 0, 0, 1],
    }
    cases = [case for suite in suites.values() for case in suite]
    assert len({case.get("name") for case in cases}) == 25
    assert Counter(each.tag for case in cases for each in case) == {"failure": 6, "skipped": 3}
    for stored in history.json("query", "failures", "--module-name", "mine.exp"):
        (failure,) = next(case for case in cases if stored["vector_id"] in case.get("name"))
        assert (
            failure.get("message") == stored["message"] and f"data_seed={stored['data_seed']}" in failure.text
        )
        assert stored["vector_id"] in shlex.split(failure.text.splitlines()[-1])
    assert (
        "]]> `|` **b** [a](b) @all \\x1b[0m"
        in next(suites["<u>markup.<b>suite</b>.torch"].iter("failure")).text
    )


def test_a_selection_narrows_junit(history):
    chosen = ["--run-id", "night-1", "--where", "layout=strided", "--format", "junit", "-o", "-"]
    (suite,) = ElementTree.fromstring(history("report", *chosen).stdout.encode())
    assert (suite.get("tests"), suite.get("failures")) == ("8", "2")


def test_the_summary_says_what_the_page_opens_on(history):
    html = GITHUB.render((history.root / "summary.md").read_text())
    assert "6 of 23 results failed, 4 of them new</h2>" in html
    assert "<li><strong>4 newly failing</strong>: mine.exp (4)</li>" in html
    assert "<h4>New: exp " in html and "Cause: <code>padding</code>" in html
    assert (
        html.count("<table>") == 2 and "<td>&lt;u&gt;markup</td>\n<td>&lt;b&gt;suite&lt;/b&gt;</td>" in html
    )
    assert "<img" not in html and "<a " not in html and "<strong>b" not in html


def test_mistakes_are_named_and_leave_no_older_report(history, project):
    assert "no store" in project.error("report")
    kept = history.write("kept.html", "last night's")
    assert "nothing to report" in history.error("report", "--kind", "timeout", "-o", kept)
    assert "end its name in .html" in history.error("report", "-o", "results/opsweep.db")
    broken = history.write("broken.jsonl", "{")
    assert "broken.jsonl, line 1" in history.error("report", "--baseline", broken, "-o", kept)
    assert "broken.jsonl, line 1" in kept.read_text() and "last night" not in kept.read_text()
