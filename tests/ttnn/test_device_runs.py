"""Whole runs of the ttnn backend on the mock cluster."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("openable")

HANGS = """
import pathlib, time

TIMEOUT = 3
parameters = {"nightly": {"n": [0, 1, 2, 3]}}


def run(n, *, device):
    if n and not pathlib.Path("repaired").exists():
        time.sleep(600)
    return True, str(device.arch())
"""


def test_a_hang_whose_reset_fails_leaves_the_rest_for_resume(new_checkout):
    project = new_checkout()
    project.sweep("hangs", HANGS)
    reset = project.write("reset.sh", "echo $1 >> resets; echo the link is down; exit 1")
    project.env["TT_SMI_RESET_COMMAND"] = f"sh {reset} {{device}}"
    assert "the link is down" in project("run", "--device", "1", status=3).stderr
    by_n = {row["params"]["n"]: row for row in project.details()}
    assert [(by_n[n]["status"], by_n[n]["kind"]) for n in range(4)] == [
        ("PASS", None),
        ("FAIL_CRASH_HANG", "timeout"),
        *[("NOT_RUN", "infrastructure")] * 2,
    ]
    assert (project.root / "resets").read_text() == "1\n" * 3

    project.write("repaired", "")
    project("run", "--resume", status=1)
    rows = sorted(project.details(), key=lambda row: row["params"]["n"])
    assert [row["status"] for row in rows] == ["PASS", "FAIL_CRASH_HANG", "PASS", "PASS"]
    assert {row["arch"] for row in rows} == {"wormhole_b0"}


def test_a_worker_a_card_and_each_opens_it_once(new_checkout):
    project = new_checkout()
    project.sweep(
        "cards",
        """
        import os, pathlib, time
        import ttnn

        parameters = {"nightly": {"n": range(6)}}

        def run(n, *, device):
            pathlib.Path(f"seen-{os.environ['TT_VISIBLE_DEVICES']}").touch()
            while len(list(pathlib.Path().glob("seen-*"))) < 2:
                time.sleep(0.05)
            cards = ttnn.GetNumAvailableDevices()
            return True, f"{os.environ['TT_VISIBLE_DEVICES']} of {cards}: {os.getpid()} {id(device)}"
        """,
    )
    project.sweep(
        "own_device",
        """
        import ttnn

        parameters = {"nightly": {"n": [0, 1]}}

        def mesh_device_fixture():
            device = ttnn.open_device(device_id=0, l1_small_size=1024)
            assert not ttnn.device.is_grayskull(device)
            yield device, "Wormhole_B0"
            ttnn.close_device(device)
            print("closed", file=open("fixture.log", "a"))

        def run(n, *, device):
            return True, f"sees {ttnn.GetNumAvailableDevices()}"
        """,
    )
    project("run", "--device", "0,1", "--timeout", "120", "--module-name", "cards")
    project("run", "--device", "0,1", "--module-name", "own_device")
    rows = project.details()
    seen = sorted({row["message"] for row in rows})
    assert [message.partition(":")[0] for message in seen] == ["0 of 1", "1 of 1", "sees 2"]
    assert (project.root / "fixture.log").read_text() == "closed\n"


def test_failures_get_their_status_and_a_repro_that_needs_no_opsweep(new_checkout):
    project = new_checkout()
    project.sweep(
        "declared",
        """
        parameters = {
            "nightly": {
                "op": ["div_bw"], "shape": [[3, 2, 192, 32]], "dtype": ["bfloat16"],
                "grad_dtype": ["bfloat8_b"], "round_mode": [None], "memory_config": ["l1"],
            },
        }
        """,
    )
    project.sweep(
        "raises",
        """
        import random
        import torch
        import ttnn

        parameters = {"nightly": {"fault": ["l1", "watcher", "seed"], "dtype": [ttnn.bfloat16]}}
        parameters["nightly"]["bias"] = ["__ABSENT__"]

        def run(fault, dtype, bias, *, device, __absent_keys__):
            assert (bias, __absent_keys__) == (None, {"bias"})
            data_seed = random.randint(0, 20000000)
            if fault == "l1":
                ttnn.empty([2**15, 2**15], dtype, ttnn.TILE_LAYOUT, device, ttnn.L1_MEMORY_CONFIG)
            if fault == "watcher":
                raise RuntimeError("Watcher detected tripped assert and stopped device.")
            return False, f"seed {data_seed}, then {random.randint(0, 20000000)}"
        """,
    )
    project("run", "--data-seed", "11079580", status=1)
    rows = {row["params"].get("fault", "op"): row for row in project.details()}
    assert {fault: row["status"] for fault, row in rows.items()} == {
        "op": "FAIL_ASSERT_EXCEPTION",
        "l1": "FAIL_L1_OUT_OF_MEM",
        "watcher": "FAIL_WATCHER",
        "seed": "FAIL_ASSERT_EXCEPTION",
    }
    assert "Failed to generate binaries" in rows["op"]["message"]
    assert "backtrace" not in rows["l1"]["message"]
    assert rows["seed"]["message"].startswith("seed 11079580, then ")

    ids = [f"--vector-id={rows[fault]['vector_id']}" for fault in ("op", "seed")]
    project("repro", *ids, "-o", "test_repro.py")
    source = (project.root / "test_repro.py").read_text()
    assert "import opsweep" not in source and "from opsweep" not in source
    assert "ttnn.div_bw(tt_grad, tt_a, tt_b, rounding_mode=" in source
    report = project.pytest("test_repro.py", status=1).stdout
    assert "2 failed" in report
    assert "Failed to generate binaries" in report and rows["seed"]["message"] in report

    project.write(
        "conftest.py", "import pytest\n@pytest.fixture\ndef device(): raise OSError('their fixture')"
    )
    assert "their fixture" in project.pytest("test_repro.py", status=1).stdout


def test_the_watcher_and_the_profiler_are_on_before_the_device_opens(new_checkout):
    project = new_checkout()
    project.sweep(
        "instrumented",
        """
        import os, sys

        parameters = {"nightly": {"trips": [False, True]}}

        def mesh_device_fixture():
            # Their firmware would have to be compiled, so no device opens with them on the mock cluster.
            yield [os.environ["TT_METAL_WATCHER"], os.environ["TT_METAL_DEVICE_PROFILER"]], "settings"

        def run(trips, *, device):
            if trips:
                print("Watcher stopped the device due to tripped assert", file=sys.stderr)
                os.abort()
            return device == ["120", "1"], ""
        """,
    )
    project("run", "--watcher", "--device-perf", status=1)
    statuses = {row["params"]["trips"]: row["status"] for row in project.details()}
    assert statuses == {False: "FAIL_UNSUPPORTED_DEVICE_PERF", True: "FAIL_WATCHER"}


def test_a_device_that_will_not_open_is_not_the_ops_fault(new_checkout):
    project = new_checkout()
    project.sweep("empty", 'parameters = {"s": {"n": [0]}}\ndef run(n, *, device): return True, ""')
    project("run", "--device", "5", status=3)
    (row,) = project.details()
    assert (row["status"], row["kind"]) == ("NOT_RUN", "infrastructure")
    assert "Invalid chip ID in TT_VISIBLE_DEVICES: 5" in row["message"]


def test_one_chip_of_a_p300_opens(new_checkout):
    project = new_checkout()
    project.env["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(Path(__file__).with_name("p300_chip.yaml"))
    project.sweep("empty", 'parameters = {"s": {"n": [0]}}\ndef run(n, *, device): return True, ""')
    project("run")
    assert [(row["status"], row["arch"]) for row in project.details()] == [("PASS", "blackhole")]
