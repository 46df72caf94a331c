"""The kinds of figure that a table of indices can have, and which indices go on which axis of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from apportion.errors import InputError, require_choice
from apportion.report.answer import amount, with_remaining_sd
from apportion.report.figures import diagnostics
from apportion.report.figures.canvas import ReportFigure
from apportion.report.figures.lettering import QUIET
from apportion.report.figures.panels import (
    GUIDE,
    MOST_LINES,
    NOISE,
    Column,
    IndexPanel,
    MessagePanel,
    axis_limits,
    measure_style,
)
from apportion.report.figures.ranges import has_ranges, range_key
from apportion.report.figures.series import HeatPanel, SeriesPanel
from apportion.report.figures.sheet import NARROW, WIDE, Key, Panel, Request, Sheet
from apportion.report.glossary import MEASURES, NEGLIGIBLE, REMAINING_SD, VARIANCE_INDICES
from apportion.report.other_measures import noise_level
from apportion.report.rankings import compared
from apportion.report.sections import Exhibit
from apportion.report.tables import Grid, locate, set_grid
from apportion.report.views import Series, Single, side_by_side
from apportion.wording import percent, with_unit

# Each axis by its title, with the measures that share it.
Axes = dict[str, list[str]]

_STAGES = {"Stage 1: inputs made independent": ["delta_independent"], "Stage 2: with their dependence": ["delta"]}
_ORDERS = {
    "Acting alone": ["first_independent", "first_full"],
    "With interactions": ["total_independent", "total_full"],
}
_EITHER_SIDE = {"Share of the variance": ["total_independent", "first_full"]}
_CHANGES = {"raises": ", raised", "masks": ", masked"}
_MOST_PAIR_PANELS, _MOST_SERIES_ROWS = 6, 6


def ranking(request: Request) -> Sheet:
    """The prediction, and under it the leading measure alone."""
    groups, panels = side_by_side(request.views), list[Panel]()
    lone = [views for views in groups if isinstance(views[0], Single) and len(views) == 1]
    width = WIDE / 2 if len(lone) > 1 else NARROW if len(groups) == 1 else WIDE
    for views in groups:
        drawn = [view for view in views if view.grid.shown]
        if series := [view for view in drawn if isinstance(view, Series)]:
            panels += _series_panels(request, series, _asked(request) or [series[0].grid.lead], fans=True)
        elif singles := [view for view in drawn if isinstance(view, Single)]:
            panels.append(_ranked(request, singles[0], width) if len(singles) == 1 else _compared(request, singles))
        panels += [_message(view, width if len(views) == 1 else WIDE) for view in views if not view.grid.shown]
    predicted = [
        view.summary
        for view in request.views
        if view.grid.shown and view.variable and (isinstance(view, Series) or _ranged([view]))
    ]
    columns = [column for panel in panels if isinstance(panel, IndexPanel) for column in panel.columns]
    key = [*(range_key(pd.concat(predicted)) if predicted else ()), *_key(columns)]
    return Sheet(panels, key, _caption(request) * any(isinstance(panel, IndexPanel | SeriesPanel) for panel in panels))


def _ranked(request: Request, view: Single, width: float) -> Panel:
    grid = with_remaining_sd(view)
    stages = {"delta", "delta_independent"} <= set(grid.shown)
    axes = _STAGES if stages else {_axis_title(grid.lead, view): [grid.lead]}
    panel = _panel(request, view, [view], axes, WIDE if stages else width)
    if view.is_event:
        panel = replace(panel, title=f"{view.title}: a chance of {percent(view.summary['mean'].iloc[0], 3)}")
    if REMAINING_SD in grid.measures:
        sd = view.summary["sd"].iloc[0]
        title = f"SD if learned (now {amount(sd, sd)}{f' {view.unit}' * bool(view.unit)})"
        panel.columns.append(Column(replace(view, grid=grid), title, [REMAINING_SD], (0, 1.05 * sd), origin=sd))
    return replace(panel, columns=[replace(own, threshold=np.nan) for own in panel.columns], predicted=_ranged([view]))


def _compared(request: Request, views: list[Single]) -> Panel:
    grid, threshold = compared(views), request.findings.threshold
    lead = grid.lead if grid.shown else views[0].grid.lead
    columns = [_column(request, view, views, view.scenario, [lead], {"": [lead]}) for view in views]
    ends = [end for column in columns for end in column.limits]
    columns = [
        replace(
            own,
            title=own.title + " (withheld)" * (lead not in own.view.sound),
            limits=(min(ends), max(ends)),
            threshold=np.nan,
        )
        for own in columns
    ]
    title = f"{views[0].variable}, with each input's {MEASURES[lead].noun}"
    return IndexPanel(title, "ok", grid, columns, threshold, request.top, WIDE, {}, _ranged(views))


def _ranged(views: list[Single]) -> list[Single]:
    return [view for view in views if has_ranges(view.summary) and not view.is_event]


def _axis_title(measure: str, view: Single) -> str:
    if MEASURES[measure].is_variance_index:
        return "Share of the variance" if measure == "shapley" else MEASURES[measure].label
    return with_unit(MEASURES[measure].label, view.unit * (MEASURES[measure].scale == "units" and measure != "dgsm"))


def _asked(request: Request) -> list[str]:
    available = request.views[0].grid.measures
    return [] if request.measures is None else [available[k] for k in locate(request.measures, available, "measure")]


def indices(request: Request, *, further: bool = False) -> Sheet:
    """Every measure. `further` leaves out the views of which the ranking already shows all."""
    views, available = request.views, request.views[0].grid.measures
    # Five marks to an input are too many to read. The other two are in the figure of direct effects.
    spare = ["total_full", "first_independent"] if "shapley" in available else []
    chosen = _asked(request) or [name for name in available if name not in spare]
    if further:
        views = [view for view in views if set(view.grid.shown) - {view.grid.lead, "delta_independent"}]
        views = [view for view in views if isinstance(view, Single) or view.positions is not None]

    drawn = [view for view in views if set(view.grid.shown) & set(chosen)]
    singles = [view for view in drawn if isinstance(view, Single)]
    series = side_by_side([view for view in drawn if isinstance(view, Series)])
    sheet = _sheet(request, singles, _by_scale(chosen), WIDE if series else NARROW)
    width = max(WIDE if series or len(singles) > 1 else NARROW, *(panel.width for panel in sheet.panels), 0.0)
    panels = list(sheet.panels)
    for own in series:
        rest = [name for name in chosen if not (further and name == own[0].grid.lead)]
        most = len(rest) if request.measures else max(_MOST_SERIES_ROWS // len(series), 1)
        panels += _series_panels(request, own, rest[: most if own[0].positions is not None or request.measures else 1])
    panels += [_message(view, width) for view in views if not any(view is other for other in drawn)]
    return replace(sheet, panels=panels, caption=sheet.caption * bool(drawn))


def heat_map(request: Request) -> Sheet:
    view = request.whole()
    measures = [name for name in _asked(request) or [view.grid.lead] if name in view.grid.shown]
    return Sheet(
        [HeatPanel(view, name, request.top) for name in measures], range_key(view.summary) * bool(view.variable)
    )


def direct(request: Request) -> Sheet:
    for axes in (_ORDERS, _EITHER_SIDE, _STAGES):
        needed = {name for names in axes.values() for name in names}
        if singles := [v for v in request.views if isinstance(v, Single) and needed <= set(v.grid.shown)]:
            return _sheet(request, singles, axes, NARROW)
    return Sheet([])


def has_indirect_shares(request: Request) -> bool:
    """Whether dependence between the inputs changes any variance index clearly, and by enough to see."""
    for grid in (view.grid for view in request.views if isinstance(view, Single)):
        for own, full in (map(grid.measure, pair) for pair in _ORDERS.values() if "total_full" in grid.shown):
            apart = (full.low > own.high) | (own.low > full.high)
            if (apart & (np.abs(full.estimate - own.estimate) > NEGLIGIBLE)).any():
                return True
    return False


def pairs(request: Request) -> Sheet:
    views = []
    for output in request.featured("pairs", _MOST_PAIR_PANELS):
        table = request.findings.detail("pairs", output)
        names = table["input"] + " \N{MULTIPLICATION SIGN} " + table["other"]
        grid = Grid.of(table.assign(input=names, measure="second"), [output])
        views.append(replace(request.view(output), grid=grid))
    return _sheet(request, [view for view in views if view.grid.shown], {"Share of the variance": ["second"]}, NARROW)


def sets(request: Request) -> Sheet:
    singles = [view for view in request.views if isinstance(view, Single)]
    views = [replace(v, grid=set_grid(request.findings, v.grid.outputs, withheld=request.withheld)) for v in singles]
    views = [view for view in views if view.grid.shown]
    return _sheet(request, views, _by_scale(views[0].grid.measures), NARROW) if views else Sheet([])


def _by_scale(measures: list[str]) -> Axes:
    """The shares of the variance on one axis, and every other measure on its own."""
    shares = [name for name in measures if name in VARIANCE_INDICES]
    stages = _STAGES if {"delta", "delta_independent"} <= set(measures) else {}
    rest = [name for name in measures if name not in shares and [name] not in stages.values()]
    return ({"Share of the variance": shares} if shares else {}) | stages | {MEASURES[n].label: [n] for n in rest}


def _sheet(request: Request, views: list[Single], axes: Axes, lone_width: float) -> Sheet:
    wide = len(axes) > 2 or "verdicts" in request.findings.details
    width = WIDE if wide else WIDE / 2 if len(views) > 1 else lone_width
    panels = [_panel(request, view, views, axes, width) for view in views]
    return Sheet(panels, _key([column for panel in panels for column in panel.columns]), _caption(request))


def _caption(request: Request) -> str:
    return f"Indices with 95% intervals{', given that the model succeeds' * request.findings.given_success}."


def _panel(request: Request, view: Single, views: list[Single], axes: Axes, width: float) -> IndexPanel:
    findings = request.findings
    columns = [
        _column(request, view, views, title, names, axes)
        for title, names in axes.items()
        if set(names) & set(view.grid.shown)
    ]
    verdicts = findings.detail("verdicts", view.output)[["input", "verdict", "dependence"]].to_numpy()
    remarks = {name: verdict + _CHANGES.get(change, "") * (verdict == "direct") for name, verdict, change in verdicts}
    return IndexPanel(view.title, view.warning, view.grid, columns, findings.threshold, request.top, width, remarks)


def _column(request: Request, view: Single, views: list[Single], title: str, names: list[str], axes: Axes) -> Column:
    """Axes of one scale have the same limits, unless they are in an output's own units."""
    scale, threshold = MEASURES[names[0]].scale, request.findings.threshold
    alike = [name for group in axes.values() for name in group if MEASURES[name].scale == scale]
    grids = [view.grid] if scale in ("units", "bound") else [other.grid for other in views]
    numbers = [grid.only([name for name in alike if name in grid.measures]).numbers.ravel() for grid in grids]
    level = noise_level(request.findings, view.output, names[0])
    guide = threshold if scale in ("share", "bound") and names != ["second"] else np.nan
    numbers += [np.array([1.2 * min(guide, 1.0), 1.2 * level])]
    numbers += [grid.unexplained.ravel() for grid in grids if scale == "share"]
    return Column(view, title, names, axis_limits(np.concatenate(numbers), scale), guide, level)


def _key(columns: list[Column]) -> Key:
    sharing = dict.fromkeys(name for column in columns if len(column.measures) > 1 for name in column.measures)
    key: Key = [(Line2D([], [], **measure_style(name)), MEASURES[name].label) for name in sharing]
    if thresholds := [column.threshold for column in columns if np.isfinite(column.threshold)]:
        key.append((Line2D([], [], color=QUIET, **GUIDE), f"Threshold {thresholds[0]:g}"))
    if any(np.isfinite(column.noise) for column in columns):
        key.append((Line2D([], [], **NOISE), "Noise stays below"))
    return key


def _series_panels(request: Request, views: list[Series], measures: list[str], *, fans: bool = False) -> list[Panel]:
    """For the scenarios of one variable."""
    measures = [name for name in measures if any(name in view.grid.shown for view in views)]
    if not measures:
        return []
    if fans:  # delta stands in where the shares are withheld
        companions = ["delta_independent", *["delta"] * any("withheld" in view.statuses for view in views)]
        measures += [name for name in companions if name in views[0].grid.shown and name not in measures]
    if views[0].positions is None:
        return [HeatPanel(views[0], name, request.top) for name in measures]
    # The inputs that are largest in any series, at their peak and on average. They keep their colours throughout.
    peaks: dict[str, float] = defaultdict(float)
    for grid in (view.grid for view in request.views if isinstance(view, Series) and view.positions is not None):
        sizes = np.nan_to_num(grid.sizes(grid.lead if request.measures is None else measures[0]))
        scores = sizes.max(axis=0) + sizes.mean(axis=0)
        peaks |= {name: max(peaks[name], score) for name, score in zip(grid.inputs, scores, strict=True)}
    featured = sorted(peaks, key=lambda name: -peaks[name])[: min(request.top, MOST_LINES)]
    across = 2 if len(views) == 4 else 3
    return [SeriesPanel(views, slice(k, k + across), measures, featured, fans) for k in range(0, len(views), across)]


def _message(view: Single | Series, width: float) -> MessagePanel:
    if isinstance(view, Single):
        return MessagePanel(view.title, view.status, view.reason or "It has no such estimates.", width)
    reasons = Counter(view.reasons)
    reason = ("" if len(reasons) == 1 else "Among the reasons: ") + reasons.most_common(1)[0][0]
    return MessagePanel(view.title, " or ".join(sorted(set(view.statuses))), reason, width)


@dataclass(frozen=True)
class _Kind:
    title: str
    guide: str
    needs: str
    plan: Callable[[Request], Sheet]


_KINDS = {
    "ranking": _Kind(
        "The prediction, and what drives it",
        "The farther an input's index is from 0, the more it matters.",
        "any output",
        ranking,
    ),
    "heat_map": _Kind("Heat map", "", "an index", heat_map),
    "indices": _Kind(
        "Indices",
        "The farther an input's mark is from 0, the more it matters. Lines and bands are 95% intervals.",
        "any output",
        indices,
    ),
    "direct": _Kind(
        "Direct against indirect",
        "A full index includes what an input shares with the others, and an independent one leaves it out. Where the "
        "full one is larger, the input borrows from correlated inputs. Where it is smaller, they mask it, or, if a "
        "first index stands beside a total one, they may interact with it.",
        "both full and independent indices, as from `analyze`, `shapley`, `sobol` or `two_stage_delta`",
        direct,
    ),
    "pairs": _Kind(
        "Interactions",
        "The share of the variance that each pair causes beyond what its two inputs do alone.",
        "indices of pairs, as from `interactions`, `two_matrix` or `pce`",
        pairs,
    ),
    "sets": _Kind(
        "Sets of inputs",
        "Each set is learned, or left unknown, as a whole. Sets may overlap, so their shares do not add up.",
        "`sets`, and a few outputs",
        sets,
    ),
    "effects": _Kind(
        "Direction of effect",
        "The output's mean at each value of a leading input. Correlated inputs move along with it, so a curve can "
        "differ from the model's response to changing that input alone.",
        "runs from the inputs' distribution",
        diagnostics.effects,
    ),
    "convergence": _Kind(
        "Convergence",
        "The estimates as more rows are used. Curves that level off inside narrowing bands have settled.",
        "the interim estimates that `analyze` records",
        diagnostics.convergence,
    ),
    "fidelity": _Kind(
        "Sampler fidelity",
        "Generated rows should look like the draws, and give the same distribution of each output. The outputs' "
        "curves are computed with the surrogate.",
        "a distribution that was learned from draws",
        diagnostics.fidelity,
    ),
    "held_out": _Kind(
        "Held-out predictions",
        "Each run, as the emulator predicts it from the others. Points near the diagonal mean a good emulator, and "
        "lines that cross it mean that it knows its own error.",
        "indices that rest on an emulator",
        diagnostics.held_out,
    ),
}


def plot(request: Request, kind: str | None) -> ReportFigure:
    """See `Result.plot`."""
    kind = kind or ("ranking" if request.measures is None else "indices")
    require_choice("kind", kind, _KINDS)
    if request.top < 1:
        raise InputError(f"`top` is the number of inputs to draw, so it must be at least 1, not {request.top}.")
    sheet = _KINDS[kind].plan(request)
    if not sheet.panels:
        raise InputError(
            f"This result has nothing to draw as {kind!r}, which needs {_KINDS[kind].needs}, for an output that is "
            "neither withheld nor undefined."
        )
    return sheet.draw()


def exhibits(request: Request) -> Iterator[Exhibit]:
    """Every figure that the result has the data for."""
    for name, kind in _KINDS.items():
        # The ranking already has a heat map where one helps, and sets the two stages of delta side by side.
        if name == "heat_map" or (name == "direct" and not has_indirect_shares(request)):
            continue
        if (sheet := indices(request, further=True) if name == "indices" else kind.plan(request)).panels:
            yield Exhibit(kind.title, kind.guide, sheet.draw)
