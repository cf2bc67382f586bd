from urllib.parse import urlsplit

from store.servers import ENVIRONMENT, Postgres

from support import require


def test_a_report_from_postgresql_says_the_same_and_holds_no_password(history, open_page):
    require((ENVIRONMENT / "bin/postgres").exists(), "PostgreSQL")
    with Postgres("fsync=off") as server:
        url = server.new_store()
        history("sync", "results/opsweep.db", url)
        history("report", "--store", url, "--no-replay", "-o", "pg.html", "-o", "pg.md", "-o", "pg.xml")
    page = open_page(history.root / "pg.html")
    assert page.inner_text("h1") == "6 of 23 results failed, 4 of them new"
    page.click("#rows .row")
    for text in (page.content(), *((history.root / name).read_text() for name in ("pg.md", "pg.xml"))):
        assert "--store postgresql://" in text.replace("'", "") and urlsplit(url).password not in text
    assert "--store postgresql://" in page.inner_text(".detail .command").replace("'", "")
