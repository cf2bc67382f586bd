"""From many failures to a few groups, each with the rule that says where it fails."""

from opsweep.analysis.triage.groups import Group, percent
from opsweep.analysis.triage.overview import Triage, triage, triage_store

__all__ = ["Group", "Triage", "percent", "triage", "triage_store"]
