"""Stands in for ttnn. Files beside it say how the card is, and its errors are TT-NN's own, word for word."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent
bfloat16 = TILE_LAYOUT = None
unread = []


class MeshDevice:
    def __init__(self):
        self.programs = []

    def clear_program_cache(self):
        self.programs.clear()


def state():
    return (HERE / "state").read_text() if (HERE / "state").exists() else ""


def fall(into):
    (HERE / "state").write_text(into)


def open_device(device_id):
    with open(HERE / "opened", "a") as log:
        print(os.environ.get("TT_VISIBLE_DEVICES"), file=log)
    if state().startswith("refuses: "):
        raise RuntimeError(
            f"TT_THROW @ x.cpp:1: tt::exception\ninfo:\n{state()[9:]}\nbacktrace:\n --- reset\n"
        )
    return MeshDevice()


def close_device(device):
    pass


def get_arch_name():
    return "blackhole"


def from_torch(tensor, *_args, **_kwargs):
    return tensor


def to_torch(tensor):
    return tensor


def get_device_tensors(tensor):
    return [tensor]


def ReadDeviceProfiler(device):
    pass


def get_latest_programs_perf_data():
    programs, unread[:] = list(unread), []
    return {0: programs}


def add(a, b):
    unread.append(SimpleNamespace(program_analyses_results={"ns": SimpleNamespace(duration=5)}))
    if state() == "stuck":
        time.sleep(600)
    if state() == "full":
        raise RuntimeError("Statically allocated circular buffers in program 3 clash with L1 buffers")
    return a * 0 if state() == "zeros" else a + b
