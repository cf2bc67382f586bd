"""A real history: two nightly runs, between which one bug was fixed and another came in."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import Project, require

KERNEL = """
    import os

    import torch

    parameters = {
        "nightly": {
            "op": ["exp"],
            "shape": [[4, 32], [4, 40], [4, 64], [4, 70]],
            "dtype": ["bfloat16", "float32"],
            "layout": ["contiguous", "strided"],
        }
    }

    def kernel(a):
        if os.environ["NIGHT"] == "1" and a.shape[-1] == 32 and not a.is_contiguous():
            raise RuntimeError("input must be contiguous")
        out = torch.exp(a.double()).to(a.dtype)
        if os.environ["NIGHT"] == "2" and a.dtype == torch.bfloat16:
            out[:, a.shape[-1] // 32 * 32 :] = 0
        return out
"""
PADDED = """
    backend = "tensix"
    axes = {"op": ["reciprocal"], "dtype": ["bfloat8_b"], "range": [(1, 3)], "pcc": [0.999]}
    parameters = {"nightly": {**axes, "shape": [[32, 32], [32, 64]]}, "xfail": {**axes, "shape": [[32, 7]]}}
"""
MARKUP = """
    TEXT = '</script><img src=x onerror="document.title=1"> $x^$ '
    TEXT += ']]> `|` **b** [a](b) @all \\x1b[0m {{ 7*7 }}'
    parameters = {"<b>suite</b>": {"<i>dtype": [TEXT, "plain"], "n": [1, 2, 3]}}

    def invalidate_vector(vector):
        return vector["n"] == 3, TEXT

    def run(n, **axes):
        if axes["<i>dtype"] == TEXT:
            raise ValueError(TEXT + "\\ud800")
        return True, "PCC: 0.9995, ULP: 3"
"""
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("it's a history"))
    project.sweep("mine.exp", KERNEL)
    project.sweep("padded", PADDED)
    project.sweep("<u>markup", MARKUP)
    for night in "12":
        project.env["NIGHT"] = night
        project("run", "--run-id", f"night-{night}", "--workers", "1", status=1)
    store = project.root / "results/opsweep.db"
    project("report", "--store", store, "-o", "report.html", "-o", "summary.md", "-o", "junit.xml")
    return project


@pytest.fixture(scope="module")
def browser():
    require(path := shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        started = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield started
        started.close()


@pytest.fixture
def open_page(browser):
    """Opens a report. The test fails if it logs anything, or asks for anything but its own file."""
    contexts, complaints = [], []

    def open_page(file, **options):
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: request.url == file.as_uri() or complaints.append(request.url))
        page.goto(file.as_uri())
        page.wait_for_selector("#rows .row")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []
