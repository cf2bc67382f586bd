"""What a search for a range comes to."""

from msgspec import Struct


class WorkingRange(Struct, frozen=True):
    op: str
    backend: str
    dtype: str
    threshold: str
    low: float | None
    high: float | None
    """Both None if the op meets the threshold nowhere."""
    below: str
    above: str
    """What goes wrong just past each end. Empty where the format ends."""
    pcc: float | None = None
    ulp: float | None = None
    """The worst of any trial within the range."""
