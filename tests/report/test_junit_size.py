"""GitLab takes no JUnit file of 30 MB."""

from xml.etree import ElementTree

from store.samples import FAILED, result

from opsweep.model import Run
from opsweep.store import open_store


def test_too_many_results_still_all_count_and_no_failure_is_crowded_out(project):
    long = "é<" * 1000
    with open_store(project.root / "results/opsweep.db", create=True) as store:
        store.put_run(Run("r1", 1.0, 2.0, tag="me"))
        store.append([result(n, suite="a", message=long, **FAILED) for n in range(3000)])
        store.append([result(n, suite="b") for n in range(3000, 4000)])
        store.append([result(4000, suite="b", message="the one", **FAILED)])
    project("report", "-o", "junit.xml")
    assert (project.root / "junit.xml").stat().st_size < 30_000_000
    flooded, other = (each for each in ElementTree.parse(project.root / "junit.xml").getroot())
    assert flooded.get("failures") == "3000" and len(list(flooded.iter("failure"))) == len(flooded) > 1000
    assert flooded[-1].get("name") == f"{3001 - len(flooded):,} unlisted failures"
    assert (other.get("tests"), other.get("failures")) == ("1001", "1")
    assert other[0][0].get("message") == "the one" and other[1].get("name") == "1,000 unlisted passes"
