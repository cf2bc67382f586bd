"""No password reaches the terminal or the store."""

import pytest

from opsweep.credentials import hide_secrets

URL = "postgresql://me:made-up-1@127.0.0.1:1/x"
QUOTING = """
    import os
    said = f"{os.environ['OPSWEEP_STORE']} {os.environ['OPSWEEP_STORE'][16:25]} {os.environ['PGPASSWORD']}"
    parameters = {"s": {"n": [1, 2, 3]}}
"""


def test_what_modules_say_of_the_environment_is_hidden(project):
    project.env |= {"OPSWEEP_STORE": URL, "PGPASSWORD": "made-up-2"}
    project.sweep("importing", QUOTING + "    raise RuntimeError(said)")
    project.sweep(
        "validating", QUOTING + "    def invalidate_vector(vector): raise OSError(said)\n    run = max"
    )
    project.sweep(
        "drawing", QUOTING + "    def inputs(n): raise OSError(said)\n    kernel = reference = lambda x: x"
    )
    running = """
    def invalidate_vector(vector): return vector["n"] == 3, said
    def run(n): return False, said if n == 1 else int(said)
    """
    project.sweep("running", QUOTING + running)
    done = project("run", "--store", "a.db", status=2)
    assert "postgresql://me:***@127.0.0.1:1/x *** ***" in done.stderr
    others = [
        project("list", "suites", status=2),
        project("generate", "--store", "a.db", status=2),
        project("query", "result", "--store", "a.db"),
    ]
    for each in (done, *others):
        assert "made-up" not in each.stdout + each.stderr
    assert not [
        path for path in project.root.glob("a.db*") if path.is_file() and b"made-up" in path.read_bytes()
    ]


def test_the_pytest_plugin_hides_them_too(project):
    project.env |= {"OPSWEEP_STORE": URL, "PGPASSWORD": "made-up-2"}
    project.sweep("importing", QUOTING + "    raise RuntimeError(said)")
    running = """
    import opsweep
    parameters = {"s": {"n": [1, 2, 3, 4]}, "xfail": {"n": [1, 2]}}
    def invalidate_vector(vector): return vector["n"] == 4, said
    def run(n):
        print(said)
        if n == 3: raise opsweep.Unsupported(said)
        return False, said if n == 1 else int(said)
    """
    project.sweep("running", QUOTING + running)
    options = "-rA", "-l", "--continue-on-collection-errors", "--junitxml=out.xml", "-o", "junit_logging=all"
    done = project.pytest("--opsweep", *options, status=1)
    assert "2 failed, 2 skipped, 2 xfailed, 1 error" in done.stdout
    for text in (done.stdout + done.stderr, (project.root / "out.xml").read_text()):
        assert "made-up" not in text and "postgresql://me:***@" in text


def test_what_a_kernel_raises_in_a_replay_is_hidden(project):
    project.env["PGPASSWORD"] = "made-up-2"
    source = """
        import os
        parameters = {"s": {"op": ["exp"], "shape": [[8]]}}
        def kernel(x): raise RuntimeError("said " + os.environ["PGPASSWORD"])
    """
    project.sweep("m", source)
    project("run", "--workers", 1, status=1)
    for words in (["explain"], ["range", "--module-name", "m"]):
        shown = project(*words, status=None).stdout
        assert "said ***" in shown and "made-up" not in shown


@pytest.mark.parametrize(
    "words",
    [
        *("", "query", "query runs", "run", "diff", "baseline", "import", "export", "list", "list ops"),
        *("list suites", "new", "sync", "run --vectors", "query --run-id", "run --sweeps"),
    ],
)
def test_a_url_in_the_wrong_place_is_quoted_without_its_password(project, words):
    project.sweep("m", "parameters = {'s': {'n': [1]}}\ndef run(n): return True, ''")
    project("run")
    for url in (URL, URL.partition("://")[2]):
        assert "made-up" not in project.error(*words.split(), url)


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("at 'redis://:pw@cache:1' today", "at 'redis://:***@cache:1' today"),
        ("postgresql:/me:p@s/s@db/x doesn't exist", "postgresql:/me:***@db/x doesn't exist"),
        ("postgresql://db/x?password=pw&user=me", "postgresql://db/x?password=***&user=me"),
        ("https://db:9200/@scope and ssh://git@host:22/x and a:b@c", None),
        ("http://[::1]:9200/x?user=me@corp", None),
    ],
)
def test_only_the_password_of_a_url_is_hidden(text, hidden):
    assert hide_secrets(text) == (hidden or text)
