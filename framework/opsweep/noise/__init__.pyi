from .allowance import Allowance, allowances
from .survey import Precision

__all__ = ["Allowance", "Precision", "allowances"]
