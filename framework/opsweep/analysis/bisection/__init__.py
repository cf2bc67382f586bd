"""The commit at which a vector began to fail."""

from opsweep.analysis.bisection.clone import Clone, Verdict
from opsweep.analysis.bisection.search import Bisection, search

__all__ = ["Bisection", "Clone", "Verdict", "search"]
