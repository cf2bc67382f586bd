"""The smallest and plainest vector that fails in the same way."""

from opsweep.analysis.shrink.shrinker import Shrunk, shrink

__all__ = ["Shrunk", "shrink"]
