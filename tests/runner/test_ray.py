import os
import secrets
import shutil
import signal
import socket
import subprocess
from importlib.util import find_spec

import pytest

from opsweep.store import Filter, open_store
from support import require, wait_for

pytestmark = pytest.mark.xdist_group("ray")
# Keeps Ray on loopback, and from reporting home.
OFFLINE = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}
NODE = {"num_cpus": 1, "object_store_memory": 80 * 2**20}
SEEDED = """
    import os, random
    from kernels.scale import FACTOR
    parameters = {"s": {"n": list(range(40))}}
    def invalidate_vector(vector): return vector["n"] == 3, "three"
    def run(n, device):
        if n == 7: os.abort()
        return n % 5 > 0, f"drew {random.random() * FACTOR}"
"""
GATED = """
    import os, pathlib, time
    TIMEOUT = 300
    parameters = {"s": {"n": list(range(30))}}
    def run(n, device):
        gate = pathlib.Path(%r)
        (gate / f"worker{os.getpid()}").write_text(__file__)
        while not (gate / "open").exists(): time.sleep(0.02)
        return True, ""
"""
CARDS = """
    import os
    from opsweep.backends import Backend
    class Cards(Backend):
        name, description, libraries, resource = "cards", "", (), "card"
        def devices(self): return ["0", "1"]
        def execute(self, call, device): raise NotImplementedError
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require(find_spec("ray"), "Ray")
    plugins = tmp_path_factory.mktemp("plugins")
    (plugins / "cards.py").write_text("if True:\n" + CARDS)
    (plugins / "cards-1.dist-info").mkdir()
    (plugins / "cards-1.dist-info/METADATA").write_text("Name: cards\nVersion: 1\n")
    (plugins / "cards-1.dist-info/entry_points.txt").write_text("[opsweep.backends]\ncards = cards:Cards\n")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (OFFLINE | {"PYTHONPATH": str(plugins)}).items():
            patch.setenv(name, value)
        from ray.cluster_utils import Cluster

        started = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
        started.add_node(**NODE, resources={"card": 2})
        yield started
        started.shutdown()


def results(project, run):
    with open_store(project.root / "results/opsweep.db") as store:
        found = store.results(Filter(run_ids=(run,)))
        return sorted(
            (each.vector_id, each.status, each.kind, each.data_seed, each.message) for each in found
        )


def test_a_cluster_gives_the_results_of_a_local_run(project, cluster):
    project.write("kernels/scale.py", "FACTOR = 2")
    project.sweep("m", SEEDED)
    project("run", "--run-id", "here", status=1)
    project("run", "--run-id", "there", "--ray", cluster.address, status=1)
    assert results(project, "there") == results(project, "here") and len(results(project, "here")) == 40


def test_devices_are_resources(project, cluster):
    source = """
        import pathlib, time
        backend = "cards"
        parameters = {"s": {"n": list(range(6))}}
        def run(n, device):
            pathlib.Path(%r, f"card{device}").touch()
            while len(list(pathlib.Path(%r).glob("card*"))) < 2: time.sleep(0.02)
            return True, device
    """
    project.sweep("m", source % (str(project.root), str(project.root)))
    project("run", "--run-id", "cards", "--ray", cluster.address)
    assert {each[-1] for each in results(project, "cards")} == {"0", "1"}
    assert "'GPU'" in project.error(
        "run", "--ray", cluster.address, "--backend", "torch", "--device", "cuda", status=3
    )


def test_a_dead_nodes_vectors_run_elsewhere_without_the_checkout(project, cluster):
    doomed = cluster.add_node(**NODE)
    project.sweep("m", GATED % str(project.root))
    process = project.start("run", "--run-id", "lossy", "--ray", cluster.address)
    workers = wait_for(lambda: len(found := list(project.root.glob("worker*"))) == 3 and found, 180)
    assert not any(each.read_text().startswith(str(project.root)) for each in workers)
    shutil.rmtree(project.root / "sweeps")
    os.kill(doomed.all_processes["raylet"][0].process.pid, signal.SIGKILL)
    cluster.remove_node(doomed)
    wait_for(lambda: sum(os.path.exists(f"/proc/{each.name[6:]}") for each in workers) == 2)
    project.write("open", "")
    project.finish(process)
    assert [each[1] for each in results(project, "lossy")] == ["PASS"] * 30


def test_a_wrong_address_fails_before_any_vector(project, cluster):
    project.sweep("m", GATED % str(project.root))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "can't reach" in project.error(
            "run", "--ray", f"127.0.0.1:{unused.getsockname()[1]}", status=3
        )
    assert "HOST:PORT" in project.error("run", "--ray", "nonsense")
    assert not list(project.root.glob("worker*"))


HOLDER = """
    import ray, sys
    ray.init(sys.argv[1], logging_level="ERROR")
    @ray.remote(num_cpus=1)
    class Holder:
        def ready(self): pass
    holders = [Holder.remote() for _ in range(int(sys.argv[2]))]
    ray.get([each.ready.remote() for each in holders])
    while ray.available_resources().get("CPU", 0) > ray.cluster_resources()["CPU"] - len(holders): pass
    print(flush=True)
    sys.stdin.read()
"""


IMPATIENT = """
    from opsweep.cli import main
    from opsweep.runner.cluster import pool
    pool._PATIENCE_SECONDS = 2
    main()
"""


def hold(project, cluster, cpus):
    holder = project.python(project.write("hold.py", HOLDER), cluster.address, cpus, stdin=subprocess.PIPE)
    holder.stdout.readline()
    return holder


def test_a_run_gives_up_on_a_cluster_that_stays_held_and_resumes_later(project, cluster):
    project.sweep("m", "parameters = {'s': {'n': [1, 2, 3]}}\ndef run(n): return True, ''")
    script, holder = project.write("impatient.py", IMPATIENT), hold(project, cluster, 2)
    project.finish(project.python(script, "run", "--run-id", "N", "--ray", cluster.address), 3)
    assert [(each[1], each[2], each[4]) for each in results(project, "N")] == [
        ("NOT_RUN", "infrastructure", "other jobs hold the Ray cluster's CPU")
    ] * 3
    project.finish(holder)
    project("run", "--run-id", "N", "--resume", "--ray", cluster.address)
    assert [each[1] for each in results(project, "N")] == ["PASS"] * 3


def test_a_run_takes_what_other_jobs_leave_and_says_when_it_waits(project, cluster):
    wide = cluster.add_node(**NODE | {"num_cpus": 3})
    project.sweep("m", "parameters = {'s': {'n': list(range(9))}}\ndef run(n): return True, ''")
    most = hold(project, cluster, 4)
    project("run", "--run-id", "beside", "--ray", cluster.address)
    rest = hold(project, cluster, 1)
    waiting = project.start("run", "--run-id", "after", "--ray", cluster.address)
    assert any("other jobs hold the Ray cluster's CPU" in line for line in waiting.stderr)
    for process in (rest, waiting, most):
        project.finish(process)
    assert [each[1] for each in results(project, "beside") + results(project, "after")] == ["PASS"] * 18
    cluster.remove_node(wide)
