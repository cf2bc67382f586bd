"""From stored failures to a pytest file that needs no store."""

from opsweep.repro.pytest_file import Repro, write_repro
from opsweep.repro.vector_replay import replay

__all__ = ["Repro", "replay", "write_repro"]
