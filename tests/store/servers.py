"""PostgreSQL and OpenSearch on loopback, each in a temporary folder. The benchmarks use them too."""

import http.client
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

ENVIRONMENT = Path(__file__).parents[2] / ".envs/servers"
PASSWORD = "s3cret-Pa55word"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_certificate(folder, name):
    """A self-signed certificate and its key."""
    certificate, key = folder / "server.crt", folder / "server.key"
    command = [ENVIRONMENT / "bin/openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-days", "2"]
    command += ["-subj", "/CN=db.test", "-addext", f"subjectAltName={name}"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class Server:
    """Neither server runs as root, so root starts them as `nobody`.

    Where `nobody` can't read the checkout, they only look so, in a user namespace. A copy wouldn't do:
    PostgreSQL's paths are compiled in.
    """

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.folder, self.port, self.process = Path(tempfile.mkdtemp(prefix="opsweep-")), free_port(), None
        self.as_user, self.wrapper = {}, []
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            if subprocess.run(["test", "-x", ENVIRONMENT / "bin/postgres"], **self.as_user).returncode:
                self.as_user = {}
                self.wrapper = ["unshare", f"--map-user={nobody.pw_uid}", f"--map-group={nobody.pw_gid}"]
        self.own(self.folder)

    def own(self, *paths):
        for path in paths if self.as_user else ():
            os.chown(path, self.as_user["user"], self.as_user["group"])

    def start(self):
        log = self.folder / "log"
        with log.open("a") as out:
            self.process = subprocess.Popen(
                [*self.wrapper, *self.command()],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                **self.as_user,
            )
        deadline = time.monotonic() + 300
        while not self.answers():
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.1)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def __enter__(self):
        try:
            self.install()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Server):
    stop_signal = signal.SIGQUIT
    """As in a crash: no goodbye, and recovery at the next start."""

    def __init__(self, *settings):
        super().__init__()
        self.settings, self._numbers = settings, count()

    def install(self):
        (self.folder / "password").write_text(PASSWORD)
        self.certificate, key = make_certificate(self.folder, "DNS:db.test")
        self.own(self.folder / "password", self.certificate, key)
        command = [
            *self.wrapper,
            ENVIRONMENT / "bin/initdb",
            "-D",
            "data",
            "-U",
            "tester",
            "--pwfile=password",
        ]
        command += ["--auth", "scram-sha-256", "--encoding", "UTF8", "--no-locale", "--no-sync"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self.as_user)
        assert not done.returncode, done.stderr

    def command(self):
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", "ssl=on"]
        settings += ["ssl_cert_file=../server.crt", "ssl_key_file=../server.key", *self.settings]
        return [ENVIRONMENT / "bin/postgres", "-D", "data", *(f"--{each}" for each in settings)]

    def url(self, database="postgres"):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url(), connect_timeout=5):
            return True

    def new_store(self):
        name = f"store_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class OpenSearch(Server):
    def __init__(self, *java_options):
        super().__init__()
        self.java_options = java_options

    def install(self):
        """A home of its own, with only the modules that opsweep needs, so that it starts sooner."""
        package, home = ENVIRONMENT / "libexec/opensearch", self.folder
        for name in ("bin", "plugins", "modules", "data", "logs", "tmp"):
            (home / name).mkdir()
            self.own(home / name)
        modules = [f"modules/{name}" for name in ("lang-painless", "reindex", "transport-netty4")]
        for name in ("lib", "agent", *modules):
            shutil.copytree(package / name, home / name, copy_function=_link_or_copy)
        shutil.copytree(package / "config", home / "config")
        self.own(home / "config")

    def command(self):
        home = self.folder
        java = [ENVIRONMENT / "lib/jvm/bin/java", "-Xms1g", "-Xmx1g", *self.java_options]
        java += ["-javaagent:agent/opensearch-agent.jar", f"-Djava.io.tmpdir={home / 'tmp'}"]
        java += [f"-Dopensearch.path.home={home}", f"-Dopensearch.path.conf={home / 'config'}"]
        java += ["-Dopensearch.distribution.type=tar", "-Dlog4j2.disable.jmx=true"]
        settings = ["discovery.type=single-node", "network.host=127.0.0.1", f"http.port={self.port}"]
        settings += ["transport.port=0", "cluster.routing.allocation.disk.threshold_enabled=false"]
        main = ["-cp", f"{home}/lib/*", "org.opensearch.bootstrap.OpenSearch"]
        return [*java, *main, *(f"-E{each}" for each in settings)]

    def request(self, method, path, body=None):
        """Straight to the server, as a dashboard or tt-metal's tools would ask."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            answer = json.load(reply)
        finally:
            connection.close()
        if reply.status >= 300:
            raise OSError(answer)
        return answer

    def answers(self):
        with suppress(OSError):
            return self.request("GET", "/_cluster/health?wait_for_status=yellow")
