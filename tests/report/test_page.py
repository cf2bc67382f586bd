import re
import shlex

import pytest


@pytest.fixture
def page(history, open_page):
    return open_page(history.root / "report.html")


def rows(page):
    return [" ".join(text.split()) for text in page.locator("#rows .row").all_inner_texts()]


def heatmap(card):
    columns = card.locator("thead th").all_inner_texts()[1:]
    return {
        (line.locator("th").inner_text(), column): text
        for line in card.locator("tbody tr").all()
        for column, text in zip(columns, line.locator("td").all_inner_texts(), strict=True)
        if text
    }


def test_it_opens_on_the_totals_and_what_is_new(page):
    assert page.inner_text("h1") == "6 of 23 results failed, 4 of them new"
    tiles = {
        each.get_attribute("data-state"): each.locator("b").inner_text()
        for each in page.locator(".tile").all()
    }
    assert tiles == {
        "failed": "6",
        "xfailed": "1",
        "xpassed": "0",
        "limited": "0",
        "passed": "16",
        "not_run": "2",
    }
    assert "run night-2 with night-1" in page.inner_text("#changes")
    assert page.locator(".change h3").all_inner_texts() == ["4 newly failing", "2 fixed"]
    assert not page.locator("#left-out").count()
    page.click("#fixed li button")
    assert len(rows(page)) == 2 and all("Passed fixed" in each and "strided" in each for each in rows(page))


def test_groups_have_their_rule_and_cause_and_lead_to_their_results(page):
    new, _markup, expected = page.locator(".group").all()
    assert "new" in new.locator(".badge").all_inner_texts()
    assert "bfloat16" in new.locator("mark").inner_text()
    assert "cause: kernel" in new.inner_text() and "cause: padding" in expected.inner_text()
    new.locator(".count").click()
    assert len(rows(page)) == 4 and all("dtype=bfloat16" in each for each in rows(page))
    page.click("#chips button")
    assert page.inner_text("#shown") == "1\N{EN DASH}20 of 25"


def test_heatmaps_take_any_two_axes(page):
    first, second = page.locator(".heatmap").all()
    assert (
        heatmap(first).items()
        >= {
            ("exp", "bfloat16"): "50%",
            ("exp", "float32"): "100%",
            ("reciprocal", "bfloat8_b"): "67%",
        }.items()
    )
    second.get_by_label("Rows").select_option("shape")
    second.get_by_label("Columns").select_option("layout")
    assert heatmap(second)["[4, 40]", "strided"] == "50%" and heatmap(second)["[4, 64]", "strided"] == "100%"
    assert "9 results lack one of these axes" in second.inner_text()
    second.get_by_title("shape = [4, 40], layout = strided: 1 of 2 failed").click()
    assert [each.split()[0] for each in rows(page)] == ["Failed", "Passed"]
    first.get_by_label("Backend").select_option("tensix")
    assert list(heatmap(first)) == [("reciprocal", "bfloat8_b")]


def test_the_table_filters_sorts_and_pages(page):
    page.click("#next")
    assert page.inner_text("#shown") == "21\N{EN DASH}25 of 25" and page.is_disabled("#next")
    page.click(".tile.failed")
    assert len(rows(page)) == 6
    page.select_option("#state", "")
    page.select_option("#module", "mine.exp")
    page.fill("#search", "DTYPE=bfloat16 contiguous")
    page.click("th[data-sort=pcc]")
    rising = [float(text) for text in page.locator("#rows td:nth-child(4)").all_inner_texts()]
    assert len(rising) == 4 and rising == sorted(rising) and rising[0] < 0.99 < rising[-1] < 1
    page.click("th[data-sort=pcc]")
    assert [float(text) for text in page.locator("#rows td:nth-child(4)").all_inner_texts()] == rising[::-1]
    page.fill("#search", "no such thing")
    assert page.inner_text("#shown") == "No result matches."


def test_a_failure_gives_its_details_and_a_command_that_reproduces_it(history, page):
    stored = history.json("query", "failures", "--module-name", "mine.exp")[0]
    page.fill("#search", stored["vector_id"])
    page.click("#rows .row")
    assert page.inner_text(".detail .message") == stored["message"]
    assert f"data_seed\n{stored['data_seed']}\n" in page.inner_text(".detail")
    assert f"shape\n{stored['params']['shape']}\n" in page.inner_text(".detail")
    page.click(".detail [data-copy]")
    page.wait_for_selector("text=Copied")
    program, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert program == "opsweep" and str(history.root / "results/opsweep.db") in arguments
    history(*arguments)
    written = (history.root / "test_repro.py").read_text()
    assert str(stored["data_seed"]) in written and stored["vector_id"][:8] in written


def test_markup_in_names_and_messages_stays_text(page):
    page.select_option("#module", "<u>markup")
    page.click("#rows .row")
    page.locator(".heatmap").first.get_by_label("Columns").select_option("<i>dtype")
    attack = '</script><img src=x onerror="document.title=1">'
    for place in (".detail .message", ".detail .trace", ".detail dl", "#groups", ".heatmap thead"):
        assert attack in page.locator(place).first.text_content()
    assert "{{ 7*7 }}" in page.inner_text("#groups") and "<b>suite</b>" in page.inner_text("#rows")
    assert not page.locator("img, u, #rows i, #rows b").count() and page.locator("script").count() == 2


def test_the_policy_keeps_the_page_from_the_network(page):
    policy = page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    assert policy.startswith("default-src 'none'; script-src 'sha256-") and not re.search(
        r"http|\*|self", policy
    )


def test_plots_follow_the_theme(history, open_page):
    page = open_page(history.root / "report.html", color_scheme="dark")
    titles = page.locator("figure h3").all_inner_texts()
    assert titles[:2] + titles[-2:] == [
        "PCC against the floor",
        "Error against the floor",
        "Pass rate",
        "Failures",
    ]
    assert any(title.startswith("exp in bfloat16") for title in titles)

    def brightness():
        """Of the page, and the range of that of the plots' text."""
        page_colour, *texts = page.evaluate("""[getComputedStyle(document.body).backgroundColor,
            ...[...document.querySelectorAll("svg text")].map((each) => getComputedStyle(each).fill)]""")
        levels = [int(re.findall(r"\d+", colour)[1]) for colour in (page_colour, *texts)]
        return levels[0], min(levels[1:]), max(levels[1:])

    background, darkest, _ = brightness()
    assert darkest - background > 100
    page.click("#theme")
    background, _, lightest = brightness()
    assert background - lightest > 100
    assert not re.search(
        r"(fill|stroke): #", "".join(each.inner_html() for each in page.locator("figure").all())
    )


def test_a_narrow_window_needs_no_sideways_scrolling(history, open_page):
    page = open_page(history.root / "report.html", viewport={"width": 380, "height": 700})
    page.click("#rows .row .state")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert sum(page.locator(".detail [data-copy]").bounding_box()[side] for side in ("x", "width")) <= 380
