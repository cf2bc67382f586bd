"""What goes into a new sweep module."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Draft:
    op: str | None
    backend: str
    keywords: dict[str, Any] = field(default_factory=dict)
    """Of `default_suites`."""
    axes: dict[str, list[Any]] = field(default_factory=dict)
    mutates: list[str] = field(default_factory=list)
    unknown: dict[str, str] = field(default_factory=dict)
    """If the reference accepted no shapes: each tensor, and the kind that its name suggests."""
    notes: list[str] = field(default_factory=list)
    """What the user should check."""
