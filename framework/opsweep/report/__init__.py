"""Reports of stored results: an HTML page, a Markdown summary, and JUnit XML."""

from opsweep.report.files import write_reports

__all__ = ["write_reports"]
