"""From stored failures to a pytest file that needs no store."""

from opsweep.repro.vector_replay import replay
from opsweep.repro.writing import Repro, write_repro

__all__ = ["Repro", "replay", "write_repro"]
