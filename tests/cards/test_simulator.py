"""Real kernels. These run only where Tenstorrent's simulator is set up, as docs/simulator.md describes."""

import os

import pytest

pytestmark = pytest.mark.skipif(
    not os.environ.get("TT_METAL_SIMULATOR"), reason="TT_METAL_SIMULATOR is not set"
)

MODULE = """
import os, time, torch, ttnn

backend = "ttnn"
parameters = {"s": {"does": %r}}

def run(does, *, device):
    cached = device.num_program_cache_entries()
    x = ttnn.from_torch(torch.full((32, 32), -3.0), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
    right = bool((ttnn.to_torch(ttnn.abs(x)) == 3).all())
    time.sleep(600 if does == "hang" else 0)
    return right and does != "fail", f"process {os.getpid()} found {cached} programs"
"""


def details(project):
    return {(row["module"], row["params"]["does"]): row for row in project.json("query", "detail")}


def test_compiling_is_not_a_hang_and_a_hang_is(project):
    project.env["TT_METAL_CACHE"] = str(project.root / "empty")
    project.sweep("m", MODULE % ["compile", "fail", "go on", "hang"])
    project("run", "--timeout", "1", "--workers", "1", status=1)
    rows = {does: row for (_, does), row in details(project).items()}
    kinds = {does: row["kind"] for does, row in rows.items()}
    assert kinds == {"compile": None, "fail": "mismatch", "go on": None, "hang": "timeout"}
    assert rows["compile"]["message"].split()[1] == rows["go on"]["message"].split()[1]


def test_each_module_starts_with_an_empty_program_cache(project):
    for name in "ab":
        project.sweep(name, MODULE % ["first", "second"])
    project("run", "--in-process")
    found = {key: int(row["message"].split()[3]) for key, row in details(project).items()}
    assert found == {("a", "first"): 0, ("a", "second"): 1, ("b", "first"): 0, ("b", "second"): 1}


def test_two_simulators_run_side_by_side(project):
    for name in "ab":
        project.sweep(name, MODULE % ["first", "second", "third"])
    project("run", "--workers", "2")
    assert [row["status"] for row in details(project).values()] == ["PASS"] * 6


def test_a_mesh_is_checked_and_a_full_l1_is_no_broken_device(project):
    project.sweep(
        "m",
        """
        import ttnn

        backend = "ttnn"
        parameters = {"s": {"does": ["fail", "again", "fill"]}}

        def mesh_device_fixture():
            mesh = ttnn.open_mesh_device(ttnn.MeshShape(1, 1))
            yield mesh, "one chip"
            ttnn.close_mesh_device(mesh)

        def run(does, *, device):
            held, checks = [], device.num_program_cache_entries()
            while does == "fill":
                form = ttnn.bfloat16, ttnn.TILE_LAYOUT
                held.append(ttnn.empty([32, 3200], *form, device, ttnn.L1_MEMORY_CONFIG))
            return False, f"{checks} checked"
        """,
    )
    project("run", "--workers", "1", status=1)
    rows = details(project)
    assert rows["m", "fill"]["status"] == "FAIL_L1_OUT_OF_MEM"
    assert (rows["m", "again"]["kind"], rows["m", "again"]["message"]) == ("mismatch", "1 checked")
