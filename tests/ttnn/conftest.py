"""These tests use the real ttnn wheel on its mock cluster, so they touch no card and no reset tool."""

import os
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import ROOT, Project, require

HELPERS = """
import torch


def check_with_pcc(expected, actual, pcc=0.9999):
    if expected.shape != actual.shape:
        return False, f"{list(expected.shape)} vs {list(actual.shape)}"
    if torch.equal(expected.double(), actual.double()):
        return True, "1.0"
    pair = torch.stack([expected.flatten(), actual.flatten()]).double().nan_to_num(0, 0, 0)
    found = torch.corrcoef(pair)[0, 1].nan_to_num(0).item()
    return found >= pcc, str(found)


def assert_with_pcc(expected, actual):
    assert check_with_pcc(expected, actual)[0]
"""


class Checkout(Project):
    """A scratch project that is laid out as tt-metal is."""

    def __init__(self, root):
        super().__init__(root, {"OPSWEEP_SWEEPS": str(root / "tt-metal")})
        self.write("tt-metal/tests/ttnn/utils_for_testing.py", HELPERS)

    def sweep(self, module, text):
        return self.write(f"tt-metal/tests/sweep_framework/sweeps/{module.replace('.', '/')}.py", text)

    def details(self, *args):
        return self.json("query", "detail", *args)


@pytest.fixture(scope="session")
def new_checkout(tmp_path_factory):
    return lambda: Checkout(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session", autouse=True)
def _mock_cluster(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("ttnn")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TT_")]:
            patch.delenv(name)
        patch.setenv("TT_METAL_MOCK_CLUSTER_DESC_PATH", str(Path(__file__).with_name("mock_cluster.yaml")))
        for name in ("TT_METAL_CACHE", "TT_METAL_LOGS_PATH", "XDG_CACHE_HOME"):
            patch.setenv(name, str(scratch))
        patch.setenv("TT_METAL_INSPECTOR_RPC", "0")
        patch.setenv("TT_LOGGER_LEVEL", "off")
        yield


@pytest.fixture(scope="session")
def openable():
    """`open_device` wants the kernel compiler, SFPI, which no registry has. This one only has a version.

    That version picks the firmware that the wheel ships, so it must be the wheel's. A valid op then gets as
    far as "Failed to generate binaries".
    """
    require(
        Path(sys.prefix).resolve() == (ROOT / ".envs/ttnn").resolve(), "the project's own ttnn environment"
    )
    package = Path(find_spec("ttnn").origin).parent
    lines = (package / "tt_metal/sfpi-version").read_text().splitlines()
    wanted = {name: value.strip("'") for name, _, value in (line.partition("=") for line in lines)}
    version = f"riscv-tt-elf-g++ (tenstorrent/sfpi:{wanted['sfpi_version']}[{wanted['sfpi_build']}]) 15.1.0"
    compiler = package / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++"
    if not compiler.exists():
        for folder in (compiler.parent, package / "runtime/sfpi/include"):
            folder.mkdir(parents=True, exist_ok=True)
        # Renamed into place, since another test process may be about to run it.
        with tempfile.NamedTemporaryFile("w", dir=compiler.parent, delete=False) as draft:
            draft.write(f'#!/bin/sh\n[ "$1" = --version ] && echo "{version}"\n')
        os.chmod(draft.name, 0o755)
        os.replace(draft.name, compiler)
