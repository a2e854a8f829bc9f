"""Self-contained HTML reports, made from finished run folders alone."""

from flowuq.report.comparison import write_comparison
from flowuq.report.single import draw_run, write_run

__all__ = ["draw_run", "write_comparison", "write_run"]
