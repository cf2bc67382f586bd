from .records import BLOCK as BLOCK
from .records import FORMATS as FORMATS
from .records import ROUNDINGS as ROUNDINGS
from .records import Format as Format
from .records import check_rounding as check_rounding
from .records import get_format as get_format
from .rounding import convert as convert
from .rounding import quantize as quantize
