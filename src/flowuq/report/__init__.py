"""Self-contained HTML reports, made from finished run folders and predictions alone."""

from flowuq.report.comparison import write_comparison
from flowuq.report.plot import check_plot, write_plot
from flowuq.report.single import draw_run, write_run

__all__ = ["check_plot", "draw_run", "write_comparison", "write_plot", "write_run"]
