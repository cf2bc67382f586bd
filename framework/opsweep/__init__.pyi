from .api import generate as generate
from .api import results as results
from .api import run as run
from .api import triage as triage
from .comparison import assert_close as assert_close
from .comparison import compare as compare
from .errors import OpsweepError as OpsweepError
from .errors import Unsupported as Unsupported
from .formats import quantize as quantize
from .inputs import excluding as excluding
from .inputs import load_tensors as load_tensors
from .inputs import log_uniform as log_uniform
from .inputs import nonzero as nonzero
from .inputs import normal as normal
from .inputs import scalar as scalar
from .inputs import shapes as shapes
from .inputs import special as special
from .model import Comparison as Comparison
from .model import Result as Result

__version__: str
