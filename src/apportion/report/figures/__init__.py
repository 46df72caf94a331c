"""Figures of indices. Importing this package imports Matplotlib, but never pyplot."""

from apportion.report.figures.canvas import ReportFigure
from apportion.report.figures.gallery import exhibits, plot
from apportion.report.figures.sheet import Request

__all__ = ["ReportFigure", "Request", "exhibits", "plot"]
