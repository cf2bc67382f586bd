"""tt-metal's older YAML sweeps, as declarative vectors over the op catalog."""

from opsweep.tenstorrent.ttmetal.yaml_sweeps.expand import Case, read_cases

__all__ = ["Case", "read_cases"]
