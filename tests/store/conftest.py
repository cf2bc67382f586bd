import pytest
from store.gateway import Gateway
from store.samples import KINDS
from store.servers import ENVIRONMENT, OpenSearch, Postgres

from opsweep.store import open_store
from support import require


@pytest.fixture(autouse=True)
def _no_credentials(monkeypatch):
    """The developer's own must neither reach a test's server nor change a test's outcome."""
    for name in ("USERNAME", "PASSWORD", "API_KEY", "CA_CERTS"):
        monkeypatch.delenv(f"ELASTIC_{name}", raising=False)
    for name in ("HOST", "HOSTADDR", "PASSWORD", "SERVICE", "SSLMODE", "SSLROOTCERT"):
        monkeypatch.delenv(f"PG{name}", raising=False)


@pytest.fixture(scope="session")
def postgres():
    require((ENVIRONMENT / "bin/postgres").exists(), "PostgreSQL")
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture(scope="session")
def opensearch():
    require((ENVIRONMENT / "bin/opensearch").exists(), "OpenSearch")
    with OpenSearch("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC") as server:
        yield server


@pytest.fixture
def gateway(opensearch):
    with Gateway(opensearch.port) as started:
        yield started
    opensearch.request("DELETE", "/*")


@pytest.fixture
def new_url(request, tmp_path):
    """Makes the URL of a store of that kind, with nothing in it yet."""

    def make(kind, name="a"):
        if kind == "postgres":
            return request.getfixturevalue("postgres").new_store()
        if kind == "elastic":
            return f"{request.getfixturevalue('gateway').url}?prefix={name}_"
        return str(tmp_path / f"{name}.db")

    return make


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def url(new_url, kind):
    return new_url(kind)


@pytest.fixture
def store(url):
    with open_store(url, create=True) as opened:
        yield opened
