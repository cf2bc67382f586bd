from . import source as source
from .catalog import CATALOG as CATALOG
from .catalog import get_op as get_op
from .op import Op as Op
