"""How a repro without opsweep loads a sweep module, and survives a crash or a hang.

A repro carries the text of the functions that it needs.
"""

import importlib
import random
import subprocess
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import torch

from opsweep.runner.returns import verdicts_in


def seed_all(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    importlib.import_module("numpy.random").seed(seed % 2**32)


def load_module(folder: Path, name: str, *paths: str) -> Any:
    """The sweep module as it is now, imported as opsweep imports it."""
    sys.path[:] = [*paths, *sys.path, str(folder.parent), str(folder)]
    sys.modules["sweeps"] = types.ModuleType("sweeps")
    sys.modules["sweeps"].__path__ = [str(folder)]
    sys.dont_write_bytecode = True  # cached bytecode can miss a quick edit
    seed_all(0)
    return importlib.import_module(f"sweeps.{name}")


def assert_passed(returned: Any) -> None:
    for each in verdicts_in(returned)[0]:
        passed, message = each if isinstance(each, tuple) else (each.passed, each.message)
        assert passed, message


def run_apart(file: str, case: str, seconds: float) -> None:
    """Runs a case in a process of its own, so that a crash or a hang fails this test and no other."""
    command = [sys.executable, "-m", "pytest", "-qs", "-o", f"python_functions={case}", f"{file}::{case}"]
    with tempfile.TemporaryFile() as log:
        status = subprocess.run(command, stdout=log, stderr=log, timeout=seconds).returncode
        log.seek(0)
        output = log.read().decode(errors="replace")
    assert status == 0 and "1 passed" in output, f"exit status {status}\n{output[:3000]}"
