"""Figures of indices. Importing this package imports Matplotlib, but never pyplot."""

from apportion.report.figures.canvas import ReportFigure
from apportion.report.figures.layout import plot

__all__ = ["ReportFigure", "plot"]
