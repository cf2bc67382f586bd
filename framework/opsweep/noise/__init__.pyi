from .allowance import Allowance, allowances
from .spread import Unrepeatable
from .survey import Precision

__all__ = ["Allowance", "Precision", "Unrepeatable", "allowances"]
