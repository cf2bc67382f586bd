"""Child processes for code that may crash or hang, forked from a template that has the slow imports done."""

from opsweep.isolation.calls import ChildFailed, call, call_each
from opsweep.isolation.child import Child, Link
from opsweep.isolation.template import Template, cpu_count, thread_limits, threads_for_each

__all__ = [
    "Child",
    "ChildFailed",
    "Link",
    "Template",
    "call",
    "call_each",
    "cpu_count",
    "thread_limits",
    "threads_for_each",
]
