"""One store between three machines, with a password that must show up nowhere."""

import pytest
from store.samples import SERVERS, contents
from store.servers import PASSWORD

from opsweep.store import open_store
from support import Project

SWEEP = """
import os
parameters = {"s": {"size": [1, 2, 3, 4], "mode": ["a", (1, 2), None]}}
def run(size, mode, device):
    if size == 4:
        raise RuntimeError(f"too large, with {[text for text in os.environ.values() if 's3cret' in text]}")
    return True, "1.0"
"""


@SERVERS
@pytest.mark.parametrize("kind", ["postgres", "elastic"])
def test_generate_on_one_machine_run_on_another_and_look_on_a_third(tmp_path, kind, url):
    elastic = kind == "elastic"
    env = {"ELASTIC_USERNAME": "me", "ELASTIC_PASSWORD": PASSWORD} if elastic else {"OPSWEEP_STORE": url}
    place = ("--elastic", url) if elastic else ("--store", url)
    first, second, third = machines = [Project(tmp_path / name, env) for name in "abc"]
    for machine in machines:
        machine.sweep("m", SWEEP)
    done = [first("generate", *place, "--sample", 10), second("run", *place, status=1)]
    assert "10 vectors" in done[-1].stderr

    failures = third.json("query", "failures", *place)
    assert failures and {each["params"]["size"] for each in failures} == {4}
    assert "***" in failures[0]["message"]
    assert [each["params"] for each in third.json("triage", *place, status=None)] == [["size"]]
    done.append(third("repro", *place, "-o", "test_bug.py"))
    assert f"{len(failures)} failed" in third.pytest("test_bug.py", status=1).stdout
    done.append(third("report", *place, "-o", "report.html"))

    with open_store(url) as store:
        texts = [repr(contents(store)), *(each.stdout + each.stderr for each in done)]
    texts += [(third.root / name).read_text() for name in ("test_bug.py", "report.html")]
    assert not any(PASSWORD in text for text in texts)
    assert not list(tmp_path.glob("*/results/*.db"))
