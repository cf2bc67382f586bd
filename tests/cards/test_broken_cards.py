"""Real workers on the ttnn backend. The card, its library and tt-smi are scripts that the test sets up."""

import os
import shutil
from contextlib import closing
from itertools import chain
from pathlib import Path

import pytest

from opsweep.backends import BackendOptions
from opsweep.errors import InputError
from opsweep.isolation import Template, cpu_count
from opsweep.model import Task, Vector
from opsweep.modules import find_folder
from opsweep.runner import Job, Pool
from opsweep.runner.pool import places_for
from opsweep.tenstorrent.ttnn import TtnnBackend, cards
from opsweep.values import dumps, loads

MODULE = """
import os, shutil, ttnn
import opsweep.runner.executor

opsweep.runner.executor._CHECK_TIMEOUT = 1
parameters = {"s": {"does": [""]}}

def caught(message):
    ttnn.fall("zeros")
    return False, message

def raised(message):
    ttnn.fall("zeros")
    raise RuntimeError(message)

def stopped(words):
    os.write(1, f"[7290] ERROR: {words}\\n".encode())
    os._exit(1)

def run(does, *, device):
    return eval(does or "None") or (ttnn.state() == "", "sum is off")
"""
PASS, DOWN = ("PASS", None), ("NOT_RUN", "infrastructure")
HANG = "TIMEOUT: device timeout, potential hang detected, the device is unrecoverable"
OFF_THE_BUS = "Read 0xffffffff over PCIe ID 13: the board should be reset."


class Machine:
    """Two cards."""

    def __init__(self, root, template):
        self.root, self.template = root, template

    def mends(self, does):
        """What `tt-smi` does, besides keeping a log."""
        tool = self.root / "tt-smi"
        tool.write_text(
            f'#!/bin/sh\necho "$*" >> {self.root}/resets\n{"/bin/rm -f" if does else ":"} {self.root}/state\n'
        )
        tool.chmod(0o755)

    def log(self, name):
        return (self.root / name).read_text().splitlines() if (self.root / name).exists() else []

    def run(self, *does, suite="s", device="1", module="m", **options):
        job = Job(
            find_folder(self.root / "sweeps"), "ttnn", BackendOptions(device, **options), preload=("torch",)
        )
        tasks = [
            Task(Vector(f"{at:016x}", module, suite, dumps({"does": it})), 0) for at, it in enumerate(does)
        ]
        with closing(Pool(job, self.template, 1)) as pool:
            self.results = sorted(chain(*pool.run(tasks)), key=lambda each: each.vector_id)
        return [(each.status, each.kind) for each in self.results]


@pytest.fixture(scope="module")
def _installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("machine")
    shutil.copy(Path(__file__).with_name("scripted_ttnn.py"), root / "ttnn.py")
    (root / "sweeps").mkdir()
    (root / "sweeps/m.py").write_text(MODULE)
    (root / "sweeps/own.py").write_text(
        f"{MODULE}def mesh_device_fixture(): yield ttnn.open_device(0), 'own'"
    )
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TT_")]:
            patch.delenv(name)
        with Template() as template:
            template.prefer([str(root)])
            yield Machine(root, template)


@pytest.fixture
def machine(_installed, monkeypatch):
    root = _installed.root
    for name in ("state", "resets", "opened"):
        (root / name).unlink(missing_ok=True)
    for node, address in (("4", "0000:0a:00.0"), ("2", "0000:c1:00.0")):
        (root / "nodes" / node).mkdir(parents=True, exist_ok=True)
        (root / "pci" / address / f"tenstorrent/tenstorrent!{node}").mkdir(parents=True, exist_ok=True)
    monkeypatch.setattr(cards, "_DEVICE_NODES", root / "nodes")
    monkeypatch.setattr(cards, "_PCI_DEVICES", root / "pci")
    monkeypatch.setenv("PATH", str(root))
    _installed.mends(True)
    return _installed


@pytest.mark.parametrize("device", ["7", "0,2", "0+2", "0000:0b:00.0"])
def test_a_card_that_is_not_there_is_refused_and_nothing_is_reset(machine, device):
    with pytest.raises(InputError, match=r"has no card .*; it has 0 \(0000:0a:00.0\), 1 \(0000:c1:00.0\)"):
        machine.run("", device=device)
    assert machine.log("resets") == machine.log("opened") == []


def test_one_card_under_two_names_is_refused(machine):
    with pytest.raises(InputError, match="names one card twice"):
        machine.run("", device="1,0000:C1:00.0")


@pytest.mark.parametrize("device", ["0", "1", "0000:0a:00.0"])
def test_once_a_card_has_left_the_bus_no_reset_can_reach_another(machine, device):
    leaves = f"shutil.rmtree({str(machine.root / 'nodes/4')!r}) or raised({OFF_THE_BUS!r})"
    assert machine.run(leaves, "", device=device) == [DOWN, DOWN]
    assert machine.log("resets") == []


@pytest.mark.parametrize(
    ("error", "resets"),
    [
        ("sfpi not found at /a/reset/runtime/sfpi or /opt/tenstorrent/sfpi", 0),
        ("TT_METAL_DEVICE_PROFILER requires a Tracy-enabled build of tt-metal.", 0),
        ("Invalid chip ID: 7.\nLocation: cluster.cpp:348\n 1. f()\n 2. std::unique_ptr<X>::reset(X*)", 0),
        ("Device 0 init: failed to initialize FW! Try resetting the board.", 1),
    ],
)
def test_a_card_that_will_not_open_is_reset_only_if_the_error_is_the_cards(machine, error, resets):
    (machine.root / "state").write_text(f"refuses: {error}")
    assert machine.run("", "") == [PASS if resets else DOWN] * 2
    assert (machine.log("resets"), len(machine.log("opened"))) == (["-r 1"] * resets, 1 + resets)


@pytest.mark.parametrize("way", ["caught", "raised"])
@pytest.mark.parametrize(
    ("message", "verdict"),
    [
        (HANG, ("FAIL_CRASH_HANG", "timeout")),
        ("Watcher stopped the device due to tripped assert", ("FAIL_WATCHER", "exception")),
        (OFF_THE_BUS, DOWN),
        ("nothing that tells of the card", DOWN),
    ],
)
def test_the_vectors_after_a_broken_card_get_a_mended_one(machine, way, message, verdict):
    assert machine.run("", f"{way}({message!r})", "") == [PASS, verdict, PASS]
    assert message in machine.results[1].message
    assert machine.log("resets") == ["-r 1"]


def test_an_expected_failure_is_checked_too(machine):
    watcher = "raised('Watcher detected NOC error')"
    statuses = [status for status, _ in machine.run(watcher, "", "caught('')", "", suite="xfail")]
    assert statuses == ["XFAIL", "XPASS", "NOT_RUN", "XPASS"]


@pytest.mark.parametrize(("state", "kind"), [("zeros", "crash"), ("stuck", "timeout")])
def test_a_vector_is_blamed_for_the_card_only_if_it_was_the_first_on_it(machine, state, kind):
    breaks = f"ttnn.fall({state!r})"
    assert machine.run("", breaks, breaks, "") == [PASS, DOWN, ("FAIL_CRASH_HANG", kind), PASS]


def test_a_dead_card_fails_no_vector(machine):
    machine.mends(False)
    assert machine.run("", "ttnn.fall('zeros')", *[""] * 8) == [PASS] + [DOWN] * 9
    assert "x + x is wrong in 1,024 of 1,024 elements" in machine.results[-1].message
    assert len(machine.log("resets")) in (2, 3)


def test_the_last_vector_leaves_no_broken_card_behind(machine):
    assert machine.run(f"raised({HANG!r})") == [("FAIL_CRASH_HANG", "timeout")]
    assert machine.log("resets") == ["-r 1"]


def test_resets_that_never_mend_a_card_come_to_an_end(machine):
    assert machine.run(*[f"raised({OFF_THE_BUS!r})"] * 8) == [DOWN] * 8
    assert len(machine.log("resets")) == 3


def test_a_failure_on_a_sound_card_stands_and_costs_no_reset(machine):
    failed = ("FAIL_ASSERT_EXCEPTION", "mismatch")
    assert machine.run("", "False, 'no'", "ttnn.fall('full')") == [PASS, failed, failed]
    assert (machine.log("resets"), machine.log("opened")) == ([], ["1"])


def test_the_check_is_no_part_of_a_vectors_device_time(machine):
    adds = "ttnn.add(1, 1) == 2, ''"
    machine.run(adds, "False, ''", adds, device_perf=True)
    assert [loads(each.extra)["device_perf"] for each in machine.results[::2]] == [{"ns": 5}] * 2


@pytest.mark.parametrize(("error", "resets"), [("NOC0 is hung", 1), ("sfpi not found", 0)])
def test_a_modules_fixture_gets_a_reset_only_for_an_error_of_the_card(machine, error, resets):
    (machine.root / "state").write_text(f"refuses: {error}")
    assert machine.run("", module="own") == [PASS if resets else DOWN]
    assert len(machine.log("resets")) == resets
    assert resets or "is missing. Install" in machine.results[0].message


def test_what_the_simulator_will_not_do_is_not_the_ops_crash(machine, monkeypatch):
    """The first line is recorded from `ttnn.sqrt` on ttsim 1.10.0."""
    monkeypatch.setenv("TT_METAL_SIMULATOR", "libttsim_bh.so")
    monkeypatch.setenv("TT_SMI_RESET_COMMAND", "tt-smi -r")
    exits = {
        "UnsupportedFunctionality: tensix_sfpgt: lreg_dest=9": ("NOT_RUN", "unsupported"),
        "UnimplementedFunctionality: f": ("NOT_RUN", "unsupported"),
        "AssertionFailure: f: its own bug": DOWN,
        "UndefinedBehavior: f: the kernel's": ("FAIL_CRASH_HANG", "crash"),
        "UnsupportedFunctionality: f\nand then it went on": ("FAIL_CRASH_HANG", "crash"),
    }
    assert machine.run(*(f"stopped({words!r})" for words in exits), device=None) == list(exits.values())
    assert machine.results[0].message == f"the simulator stopped with {next(iter(exits))}"
    assert machine.log("resets") == []


def test_a_worker_takes_a_card_or_on_the_simulator_a_core(machine, monkeypatch):
    assert (places_for(TtnnBackend(), None, False), TtnnBackend().resource) == (["0", "1"], "ttnn")
    monkeypatch.setenv("TT_METAL_SIMULATOR", "libttsim_bh.so")
    assert (len(places_for(TtnnBackend(), None, False)), TtnnBackend().resource) == (cpu_count(), "CPU")


def test_modules_that_share_a_process_share_no_programs(machine, project):
    project.env = {"PYTHONPATH": str(machine.root), "TT_METAL_MOCK_CLUSTER_DESC_PATH": "any"}
    for name in ("a", "b"):
        project.sweep(
            name,
            """
            parameters = {"s": {"n": [1, 2]}}
            def run(n, *, device):
                device.programs.append(n)
                return len(device.programs) == n, ""
            """,
        )
    project("run", "--backend", "ttnn", "--in-process")
    assert len(machine.log("opened")) == 1
