"""Choosing and resetting cards. Every reset command here is a script that the test wrote."""

import os
from types import SimpleNamespace

import psutil
import pytest
import ttnn

from opsweep.backends import BackendOptions, get_backend
from opsweep.errors import InfrastructureError, InputError
from opsweep.model import Outcome
from opsweep.tenstorrent.ttnn import cards
from support import wait_for


def backend(**options):
    return get_backend("ttnn", BackendOptions(**options))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Three cards, and a PATH that holds only what the test puts there."""
    for node in ("0", "7", "9", "by-id"):
        (tmp_path / "nodes" / node).mkdir(parents=True)
    (tmp_path / "pci/0000:0a:00.0/tenstorrent/tenstorrent!7").mkdir(parents=True)
    monkeypatch.setattr(cards, "_PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(cards, "_DEVICE_NODES", tmp_path / "nodes")
    monkeypatch.setattr(cards.time, "sleep", lambda _seconds: None)
    monkeypatch.delenv("TT_METAL_MOCK_CLUSTER_DESC_PATH")
    monkeypatch.setenv("PATH", str(tmp_path))

    def tool(name, then="exit 0"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$*|$TT_VISIBLE_DEVICES" >> "$0.log"\n{then}\n')
        (tmp_path / name).chmod(0o755)
        return lambda: (tmp_path / f"{name}.log").read_text().splitlines()

    return tool


def test_each_card_gets_a_worker_that_sees_no_other(machine, monkeypatch):
    assert backend().devices() == ["0", "1", "2"]
    assert backend(device="2, 0+1").devices() == ["2", "0+1"]
    assert backend(device="0+1").environment() == {"TT_VISIBLE_DEVICES": "0,1"}
    monkeypatch.setenv("TT_VISIBLE_DEVICES", "0000:0a:00.0,1")
    assert backend().devices() == ["0000:0a:00.0", "1"]


@pytest.mark.parametrize("device", ["cuda", "0,0", "0;reboot", "0,", "-1"])
def test_a_wrong_device_is_refused(device):
    with pytest.raises(InputError, match="--device takes distinct cards"):
        backend(device=device).devices()


def test_tt_smi_resets_only_the_workers_card(machine, monkeypatch):
    calls = machine("tt-smi")
    monkeypatch.setenv("TT_VISIBLE_DEVICES", "1,2")
    backend(device="2").reset()
    assert calls() == ["-r 2|"]


def test_a_command_that_names_no_card_never_runs_beside_another_worker(machine, monkeypatch):
    monkeypatch.setenv("TT_SMI_RESET_COMMAND", "reset-all now")
    assert backend().devices() == ["0+1+2"]
    with pytest.raises(InputError, match=r"must name its card as \{device\}"):
        backend(device="0,1").devices()


def test_a_reset_is_retried(machine, monkeypatch):
    calls = machine("flaky", '[ -e "$0.once" ] || { : > "$0.once"; exit 1; }')
    monkeypatch.setenv("TT_SMI_RESET_COMMAND", "flaky --card {device} 'a; b'")
    backend(device="1").reset()
    assert calls() == ["--card 1 a; b|"] * 2


def test_retries_are_bounded_and_the_reason_is_kept(machine, monkeypatch):
    calls = machine("broken", "echo no link; exit 4")
    monkeypatch.setenv("TT_SMI_RESET_COMMAND", "broken")
    with pytest.raises(InfrastructureError, match="in 3 attempts: `broken` exited with status 4: no link"):
        backend(device="0").reset()
    assert len(calls()) == 3


def test_a_reset_that_hangs_is_ended_with_its_children(machine, monkeypatch, tmp_path):
    machine("stuck", '/bin/sleep 600 & echo $! >> "$0.pids"; wait')
    monkeypatch.setenv("TT_SMI_RESET_COMMAND", "stuck")
    monkeypatch.setenv("OPSWEEP_RESET_TIMEOUT", "0.5")
    with pytest.raises(InfrastructureError, match=r"took more than 0\.5 s"):
        backend(device="0").reset()
    pids = {int(pid) for pid in (tmp_path / "stuck.pids").read_text().split()}
    wait_for(
        lambda: all(p.info["status"] == "zombie" for p in psutil.process_iter(["status"]) if p.pid in pids)
    )


def test_without_a_reset_tool_a_card_stays_dead_and_a_simulator_goes_on(machine, monkeypatch):
    with pytest.raises(InfrastructureError, match="install tt-smi, or set TT_SMI_RESET_COMMAND"):
        backend(device="0").reset()
    machine("tt-smi", "exit 1")
    monkeypatch.setenv("TT_METAL_SIMULATOR", os.devnull)
    backend(device="0").reset()


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("Watcher detected NOC error and stopped device:", "FAIL_WATCHER"),
        ("Watcher stopped the device due to tripped assert", "FAIL_WATCHER"),
        ("Watcher attached device 0\nWatcher checking device 0\nSegmentation fault", "FAIL_ASSERT_EXCEPTION"),
        (
            "circular buffers on core range [0-0] grow to 9 B which is beyond max L1 size",
            "FAIL_L1_OUT_OF_MEM",
        ),
        ("circular buffers in program 3 clash with L1 buffers on core range [0-0]", "FAIL_L1_OUT_OF_MEM"),
    ],
)
def test_errors_get_their_status(message, status):
    assert backend().classify(message) == status


def test_device_time_is_summed_over_programs_and_never_carried_to_the_next_vector(monkeypatch):
    def program(nanoseconds):
        return SimpleNamespace(
            program_analyses_results={"KERNEL [ns]": SimpleNamespace(duration=nanoseconds)}
        )

    readings = iter([{0: [program(900)]}, {0: [program(5), program(7)], 1: [program(11)]}, {}])
    monkeypatch.setattr(ttnn, "ReadDeviceProfiler", lambda _device: None)
    monkeypatch.setattr(ttnn, "get_latest_programs_perf_data", lambda: next(readings))
    profiled, failure = backend(device_perf=True), Outcome("FAIL_ASSERT_EXCEPTION", "mismatch")
    assert profiled.finish(failure, None) == failure
    assert profiled.finish(Outcome("PASS"), None).extra == {"device_perf": {"KERNEL [ns]": 12}}
    assert profiled.finish(Outcome("PASS"), None).status == "FAIL_UNSUPPORTED_DEVICE_PERF"
