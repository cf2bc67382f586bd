"""Cells for CSV that is safe to open in a spreadsheet."""

import json
import re
from typing import Any

from opsweep.query.records import jsonable

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def csv_cell(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        return json.dumps(jsonable(value)) if value else ""
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.lstrip(" ")[:1] in tuple("=+-@\t\r") and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
