"""Finding sweep modules, importing them, and reading their suites."""

from opsweep.modules.axes import Axis
from opsweep.modules.folder import Checkout, SweepFolder, find_folder
from opsweep.modules.loading import NotASweep, Sweep, load_sweep
from opsweep.modules.seeding import seed_everything

__all__ = [
    "Axis",
    "Checkout",
    "NotASweep",
    "Sweep",
    "SweepFolder",
    "find_folder",
    "load_sweep",
    "seed_everything",
]
