"""Collects sweep modules as pytest tests, on request.

Every pytest run imports this file wherever opsweep is installed, so it only declares the options.
"""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("opsweep", "sweep modules as tests").addoption
    add("--opsweep", action="store_true", help="collect sweep modules, with a test for each vector")
    add("--opsweep-sweeps", metavar="DIR", help="the sweeps folder (default: as for `opsweep run`)")
    add("--opsweep-backend", metavar="NAME", help="the op library under test (default: each module's)")
    add("--opsweep-device", metavar="NAME", help="the backend's device, such as cpu or cuda")
    add("--opsweep-seed", type=int, default=0, metavar="N", help="varies every vector's data (default: 0)")
    add("--opsweep-data-seed", type=int, metavar="N", help="give every vector this seed")
    add("--opsweep-allow-unsupported", action="store_true", help="pass even if most vectors are skipped")
    add("--opsweep-sample", type=int, metavar="N", help="keep N valid vectors of each suite")
    add("--opsweep-pairwise", action="store_true", help="keep enough vectors to cover every pair of values")
    add("--opsweep-strength", type=int, metavar="T", help="keep enough to cover every T values together")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.opsweep and not config.option.help:
        from opsweep.pytest_sweeps import Sweeps

        config.pluginmanager.register(Sweeps(config), "opsweep-sweeps")
