"""Addresses, credentials and TLS."""

import base64
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from store.gateway import Gateway
from store.samples import SERVERS
from store.servers import ENVIRONMENT, PASSWORD, make_certificate

from opsweep.errors import InfrastructureError, InputError
from opsweep.store import open_store
from opsweep.store.addresses import Address, without_secrets

TOUCHES = """
from pathlib import Path
parameters = {"s": {"n": [1]}}
def run(n, device):
    Path("ran").touch()
    return True, ""
"""


@pytest.fixture
def closed():
    """A host and port that are this test's own, and refuse connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@given(st.text("aZ9@:/?#&=+ ", min_size=1, max_size=8), st.booleans())
def test_a_password_is_found_however_it_is_written(middle, quoted):
    password = f"Qq{middle}Qq"
    url = f"postgresql://me:{quote(password, safe='') if quoted else password}@db.test:5432/x?sslmode=require"
    assert Address.parse(url).password == password
    assert without_secrets(url) == "postgresql://me@db.test:5432/x?sslmode=require"


def test_secret_options_are_never_shown():
    url = "postgresql://db.test:5432/x?user=me@corp&password=Qq:@Qq&sslpassword=Qq"
    assert without_secrets(url) == "postgresql://db.test:5432/x?user=me%40corp"


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("postgresqll://me:hunter22@HOST/x", "did you mean 'postgresql'"),
        ("postgresql:/me:hunter22@HOST/x", "a file, or a URL"),
        ("me:hunter22@HOST/x", "a file, or a URL"),
        ("dbname=x password=hunter22", "a file, or a URL"),
        ("HOST", "a file, or a URL"),
        ("postgresql://me:hunter22@HOST/x?sslmod=require", "sslmod"),
        ("http://me:hunter22@HOSTx", "a port number"),
        ("http://me:hunter22@", "needs a host"),
        ("http://HOST?prefx=hunter22", "did you mean 'prefix'"),
        ("http://HOST?prefix=*", "an index prefix"),
        ("http://me@HOST", "needs ELASTIC_PASSWORD"),
        (".", "must be a file"),
    ],
)
def test_a_malformed_address_is_refused_and_makes_no_file(url, says, closed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=says) as raised:
        open_store(url.replace("HOST", closed), create=True)
    assert "hunter22" not in str(raised.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scheme", ["postgresql", "http"])
def test_a_server_that_is_not_there_stops_a_run_before_any_vector(project, scheme, closed):
    project.sweep("m", TOUCHES)
    message = project.error("run", "--store", f"{scheme}://me:hunter22@{closed}", status=3)
    assert "refused" in message and "hunter22" not in message and message.count("\n") == 1
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize("scheme", ["postgresql", "http"])
def test_a_server_that_says_nothing_is_given_up_within_seconds(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        start = time.monotonic()
        with pytest.raises(InfrastructureError, match="time"):
            open_store(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", create=True)
    assert time.monotonic() - start < 30


@pytest.mark.parametrize("status", [200, 404])
def test_some_other_web_server_is_named_as_such(status):
    class Page(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<html>")

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(InputError, match="is not an Elasticsearch server"):
            open_store(f"http://127.0.0.1:{server.server_port}")


@SERVERS
def test_postgres_takes_its_password_from_the_url_or_the_environment(postgres, project, monkeypatch):
    url = postgres.new_store()
    project.sweep("m", TOUCHES)
    message = project.error("run", "--store", url.replace(PASSWORD, "hunter22"))
    assert "password authentication failed" in message and "hunter22" not in message
    assert not (project.root / "ran").exists()
    with pytest.raises(InputError, match='database "none" does not exist'):
        open_store(postgres.url("none"), create=True)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    monkeypatch.setenv("PGDATABASE", name := url.rpartition("/")[2])
    with open_store(f"postgres://tester@127.0.0.1:{postgres.port}", create=True) as store:
        assert store.url == f"postgresql://tester@127.0.0.1:{postgres.port}?dbname={name}"


@SERVERS
def test_postgres_on_another_machine_must_prove_who_it_is(postgres):
    def url(host):
        return postgres.new_store().replace("127.0.0.1", host) + "?hostaddr=127.0.0.1"

    with pytest.raises(InputError, match="certificate"):
        open_store(url("db.test"), create=True)
    with pytest.raises(InputError, match="does not match host name"):
        open_store(f"{url('other.test')}&sslrootcert={postgres.certificate}", create=True)
    open_store(f"{url('db.test')}&sslrootcert={postgres.certificate}", create=True).close()
    open_store(f"{url('db.test')}&sslmode=disable", create=True).close()


@SERVERS
def test_elasticsearch_takes_a_password_or_an_api_key(gateway, monkeypatch):
    gateway.authorization = basic("me", "p@ss:word/1")
    with pytest.raises(InputError, match="refused the credentials"):
        open_store(gateway.url, create=True)
    open_store(gateway.url.replace("//", "//me:p@ss:word/1@"), create=True).close()
    monkeypatch.setenv("ELASTIC_USERNAME", "me")
    monkeypatch.setenv("ELASTIC_PASSWORD", "hunter22")
    with pytest.raises(InputError, match="refused the credentials"):
        open_store(gateway.url)
    monkeypatch.setenv("ELASTIC_PASSWORD", "p@ss:word/1")
    open_store(gateway.url).close()
    gateway.authorization = "ApiKey a2V5OnNlY3JldA=="
    monkeypatch.setenv("ELASTIC_API_KEY", "a2V5OnNlY3JldA==")
    open_store(gateway.url).close()


@SERVERS
def test_elasticsearch_must_prove_who_it_is(opensearch, gateway, tmp_path, monkeypatch):
    with Gateway(opensearch.port, files := make_certificate(tmp_path, "IP:127.0.0.1")) as secure:
        with pytest.raises(InputError, match=r"can't trust.*certificate verify failed"):
            open_store(secure.url, create=True)
        monkeypatch.setenv("ELASTIC_CA_CERTS", str(files[0]))
        open_store(secure.url, create=True).close()
    with (
        Gateway(opensearch.port, make_certificate(tmp_path, "DNS:db.test")) as misnamed,
        pytest.raises(InputError, match="mismatch"),
    ):
        open_store(misnamed.url)


@SERVERS
def test_an_authority_without_key_usage_is_trusted_as_on_every_python(
    opensearch, gateway, tmp_path, monkeypatch
):
    def as_from_python_3_13(usual=ssl.create_default_context, **arguments):
        context = usual(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    authority, its_key = make_certificate(tmp_path, "DNS:authority.test")
    files = tmp_path / "node.crt", tmp_path / "node.key"
    command = [ENVIRONMENT / "bin/openssl", "req", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=node"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-CA", authority, "-CAkey", its_key]
    subprocess.run([*command, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    monkeypatch.setenv("ELASTIC_CA_CERTS", str(authority))
    with Gateway(opensearch.port, files) as secure:
        strict = as_from_python_3_13(cafile=authority)
        with (
            socket.create_connection(secure.server_address) as plain,
            pytest.raises(ssl.SSLError, match="key usage"),
        ):
            strict.wrap_socket(plain, server_hostname="127.0.0.1")
        open_store(secure.url, create=True).close()


def test_elastic_names_come_from_the_project_alone(project, closed):
    assert "unknown Elasticsearch server 'cloud'" in project.error("query", "--elastic", "cloud")
    url = f"http://{closed}"
    project.write("pyproject.toml", f'[tool.opsweep.elastic]\ncloud = "{url}"')
    assert "did you mean 'cloud'" in project.error("query", "--elastic", "clod")
    assert url in project.error("--elastic", "cloud", "query", status=3)
    assert "not both" in project.error("query", "--store", "a.db", "--elastic", "cloud")
    assert "hunter22" not in project.error("query", "--elastic", f"me:hunter22@{closed}")


def test_opening_a_store_imports_nothing_heavy(project):
    code = "import sys; from opsweep.store import open_store; open_store(create=True); print(*sys.modules)"
    loaded = set(project.finish(project.python("-c", code)).stdout.split())
    assert "sqlalchemy" in loaded
    assert not loaded & {"torch", "numba", "numpy", "alembic", "psycopg", "elasticsearch"}
