"""Installs packages from conda-forge into a folder: conda_environment.py FOLDER PACKAGE..."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def create(folder: str, *packages: str) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, Path(folder).resolve(), show_progress=False)


asyncio.run(create(*sys.argv[1:]))
