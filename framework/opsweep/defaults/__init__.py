"""The default sweep: suites of edge sizes, values and layouts, from a few words about an op.

Nothing here runs an op, so the vectors are the same on every machine.
"""

from opsweep.defaults.suites import default_suites

__all__ = ["default_suites"]
