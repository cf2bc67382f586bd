"""Running vectors in workers, and recording what comes of them."""

from opsweep.runner.controller import Progress, RunReport, run_sweeps
from opsweep.runner.executor import Executor
from opsweep.runner.job import Job
from opsweep.runner.pool import Pool
from opsweep.runner.replayer import Replayer
from opsweep.runner.request import Request

__all__ = [
    "Executor",
    "Job",
    "Pool",
    "Progress",
    "Replayer",
    "Request",
    "RunReport",
    "run_sweeps",
]
