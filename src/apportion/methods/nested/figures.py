"""The overview of a nested simulation: the split of the variance, and the population with its uncertainty."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from apportion.report.figures.canvas import COLORS, MARGIN, TITLE_HEIGHT, Box, ReportFigure
from apportion.report.figures.lettering import INK, QUIET, lettering
from apportion.report.findings import NUMBERS
from apportion.wording import percent_bound

_MOST_POINTS = 2_000


def checks(name: str, convergence: pd.DataFrame, conditional: pd.DataFrame) -> ReportFigure:
    figure, width = blank(ROW_HEIGHT + 0.45), WIDTH / 3
    figure.heading(Box(0, 0, WIDTH, ROW_HEIGHT), name)
    panels = [
        figure.axes_in(Box(place * width, 0, width, ROW_HEIGHT).inset(0.85, TITLE_HEIGHT + 0.1, MARGIN, 0.5))
        for place in range(3)
    ]
    uncertainty = convergence[convergence["measure"] == "variance_uncertainty"]
    for axes, varied, label in zip(panels, ["outer", "inner"], ["Populations (M)", "Individuals (K)"], strict=False):
        rows = uncertainty[uncertainty["varied"] == varied]
        axes.vlines(rows[varied], rows["low"], rows["high"], color=UNCERTAINTY)
        axes.plot(rows[varied], rows["estimate"], color=UNCERTAINTY, marker="o", markersize=4)
        if varied == "inner":
            axes.plot(rows[varied], rows["uncorrected"], color=QUIET, linestyle=":", marker="x", markersize=4)
        axes.axhline(0, color=QUIET, linewidth=0.5)
        axes.set_xscale("log")
        axes.set_xticks(rows[varied], [f"{size:,}" if size < 1e4 else f"{size / 1e3:.0f}k" for size in rows[varied]])
        axes.minorticks_off()
        label_axes(axes, label, "Variance from uncertainty")
    sets = conditional.iloc[:: -(-len(conditional) // _MOST_POINTS)]
    panels[2].plot(sets["mean"], np.sqrt(sets["variance"]), ".", color=VARIABILITY, markersize=3, alpha=0.4)
    panels[2].locator_params(axis="x", nbins=4)
    label_axes(panels[2], "Mean of a population", "SD within it")
    estimate = Line2D([], [], color=UNCERTAINTY, marker="o", markersize=4)
    raw = Line2D([], [], color=QUIET, linestyle=":", marker="x", markersize=4)
    entries = [(estimate, "Estimate, with its 95% interval"), (raw, "Variance of the means, with inner noise left in")]
    figure.key(0.85, ROW_HEIGHT + 0.1, list(entries), room=3.5, columns=2)
    return figure


WIDTH, ROW_HEIGHT = 9.0, 2.9
UNCERTAINTY, VARIABILITY, MEASUREMENT = COLORS[1], COLORS[0], COLORS[2]
_KEY_HEIGHT = 0.35
_MOST_ROWS, _MOST_TICKS = 4, 8
_BARS = {
    "variance_uncertainty": ("Uncertainty", UNCERTAINTY),
    "variance_variability": ("Variability", VARIABILITY),
    "variance_measurement": ("Measurement", MEASUREMENT),
}
_TYPICAL: list[tuple[Artist, str]] = [
    (Line2D([], [], color=VARIABILITY, marker="o", markersize=3), "Percentiles of the population"),
    (Patch(color=UNCERTAINTY, alpha=0.4, linewidth=0), "Their 95% uncertainty range"),
]


def blank(height: float) -> ReportFigure:
    return ReportFigure.blank(WIDTH, height)


def label_axes(axes: Axes, across: str, up: str = "") -> None:
    axes.xaxis.label.set(**lettering(across, room=3.5, color=QUIET))
    axes.yaxis.label.set(**lettering(up, room=2.2, color=QUIET))


def overview(
    names: Sequence[str],
    variances: pd.DataFrame,
    population: pd.DataFrame,
    distribution: pd.DataFrame,
    predictive: pd.DataFrame,
) -> ReportFigure:
    """A row for each of a few outputs. Many are drawn side by side, as a series."""
    if len(names) > _MOST_ROWS:
        return _series(names, variances, population)
    figure = blank(ROW_HEIGHT * len(names) + _KEY_HEIGHT)
    for place, name in enumerate(names):
        top, own = place * ROW_HEIGHT, variances[variances["output"] == name].set_index("measure")
        status = str(own.loc["variance_total", "status"])
        figure.heading(Box(0, top, WIDTH, ROW_HEIGHT), name, status)
        if status == "ok":
            _split(figure.axes_in(Box(0, top, 4.0, ROW_HEIGHT).inset(1.15, TITLE_HEIGHT + 0.35, 0.1, 0.55)), own)
        else:
            figure.write(MARGIN, top + 0.6, "Its variance cannot be split. The text says why.", color=QUIET)
        if status != "undefined":
            axes = figure.axes_in(Box(4.0, top, 5.0, ROW_HEIGHT).inset(0.85, TITLE_HEIGHT, MARGIN, 0.55))
            pooled = predictive[(predictive["output"] == name) & (predictive["of"] == "individual")]
            _cumulative(axes, distribution[distribution["output"] == name], pooled)
            label_axes(axes, name, "Individuals below (%)")
    pooled_key = (Line2D([], [], color=INK, linestyle="--", linewidth=1), "Predictive: both sources pooled")
    figure.key(1.15, ROW_HEIGHT * len(names) + 0.05, [*_TYPICAL, pooled_key], room=2.5, columns=3)
    return figure


def _split(axes: Axes, variances: pd.DataFrame) -> None:
    measures = [measure for measure in _BARS if measure in variances.index]
    estimate, low, high = variances.loc[measures, NUMBERS].to_numpy(float).T.clip(0)
    resolved = (variances.loc[measures, "status"] == "ok").to_numpy()
    places, shares = np.arange(len(measures)), np.array([estimate, high]) / estimate[:2].sum()
    axes.barh(places, estimate * resolved, height=0.55, color=[_BARS[measure][1] for measure in measures])
    axes.hlines(places, low, high, color=INK, linewidth=1.2)
    for place in places[:2]:
        text = (
            f"{shares[0, place]:.1%}" if resolved[place] else f"unresolved, at most {percent_bound(shares[1, place])}"
        )
        axes.text(high[place] + 0.03 * high.max(), place, "", va="center").set(**lettering(text))
    axes.set_yticks(places, [_BARS[measure][0] for measure in measures])
    axes.set(xlim=(0, 1.22 * high.max()), ylim=(len(measures) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=4)
    label_axes(axes, "Variance")


def _cumulative(axes: Axes, bands: pd.DataFrame, pooled: pd.DataFrame) -> None:
    if len(bands):
        levels, style = bands["percentile"], {"color": UNCERTAINTY, "alpha": 0.4}
        axes.fill_betweenx(levels, bands["low"], bands["high"], linewidth=4 * (len(bands) == 1), **style)  # type: ignore[arg-type]
        axes.plot(bands["estimate"], levels, color=VARIABILITY, marker="o", markersize=3)
    axes.plot(pooled["value"], pooled["percentile"], color=INK, linestyle="--", linewidth=1)
    least, middle, most = np.quantile(pooled["value"], [0, 0.5, 1])
    if least > 0 and most - middle > 6 * (middle - least) and most > 30 * least:
        axes.set_xscale("log")
    axes.set_ylim(0, 100)


def _series(names: Sequence[str], variances: pd.DataFrame, population: pd.DataFrame) -> ReportFigure:
    figure, places = blank(2 * ROW_HEIGHT + _KEY_HEIGHT), np.arange(len(names))
    ticks = places[:: -(-len(names) // _MOST_TICKS)]
    panels = []
    for row, title in enumerate(["The population, with its uncertainty", "Uncertainty's share of the variance"]):
        box = Box(0, row * (ROW_HEIGHT + _KEY_HEIGHT), WIDTH, ROW_HEIGHT)
        figure.heading(box, title)
        panels.append(figure.axes_in(box.inset(0.85, TITLE_HEIGHT, 0.8, 0.35)))
        labels = [lettering(names[tick], room=0.85)["text"] for tick in ticks]
        panels[-1].set_xticks(ticks, labels, parse_math=False)
        panels[-1].set_xlim(-0.5, len(names) - 0.5)
    shown = population[population["statistic"].str.startswith("p") & population["estimate"].notna()]
    for statistic, rows in (shown if len(shown) else population[population["statistic"] == "mean"]).groupby(
        "statistic"
    ):
        estimate, low, high = rows.set_index("output").loc[list(names), NUMBERS].to_numpy(float).T
        panels[0].fill_between(places, low, high, color=UNCERTAINTY, alpha=0.4, linewidth=0)
        panels[0].plot(places, estimate, color=VARIABILITY, marker="o", markersize=3 * (len(names) < 60))
        peak = int(np.abs(estimate).argmax())
        mark = panels[0].annotate("", (peak, estimate[peak]), (4, 4), textcoords="offset points")
        mark.set(**lettering(str(statistic)))
    figure.key(0.85, ROW_HEIGHT + 0.05, _TYPICAL, room=2.5, columns=2)
    shares = variances[variances["measure"] == "share_uncertainty"].set_index("output").loc[list(names)]
    estimate, low, high = 100 * shares[NUMBERS].to_numpy(float).T.clip(0)
    panels[1].vlines(places, low, high, color=UNCERTAINTY)
    panels[1].plot(places, np.where(shares["status"] == "ok", estimate, np.nan), "o", color=UNCERTAINTY, markersize=4)
    panels[1].set_ylim(bottom=0)
    label_axes(panels[1], "", "%, with no dot where unresolved")
    return figure
