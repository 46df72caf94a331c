"""The kinds of figure that a table of indices can have, and which indices go on which axis of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.lines import Line2D

from apportion.errors import InputError, require_choice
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
    SeriesPanel,
    axis_limits,
    measure_style,
)
from apportion.report.figures.sheet import NARROW, WIDE, Key, Panel, Request, Sheet
from apportion.report.glossary import MEASURES, NEGLIGIBLE, VARIANCE_INDICES
from apportion.report.other_measures import noise_level
from apportion.report.sections import Exhibit
from apportion.report.tables import Grid, locate, set_grid
from apportion.report.views import Series, Single

# Each axis by its title, with the measures that share it.
Axes = dict[str, list[str]]

_STAGES = {"Stage 1: inputs made independent": ["delta_independent"], "Stage 2: with their dependence": ["delta"]}
_ORDERS = {
    "Acting alone": ["first_independent", "first_full"],
    "With interactions": ["total_independent", "total_full"],
}
_EITHER_SIDE = {"Share of the variance": ["total_independent", "first_full"]}
_MOST_PAIR_PANELS = 6


def indices(request: Request) -> Sheet:
    views = request.views
    available = list(dict.fromkeys(name for view in views[::-1] for name in view.grid.measures))
    asked = None if request.measures is None else [available[k] for k in locate(request.measures, available, "measure")]
    # Five marks to an input are too many to read. The other two are in the figure of direct effects.
    spare = ["total_full", "first_independent"] if "shapley" in available else []
    chosen = asked or [name for name in available if name not in spare]

    drawn = [view for view in views if set(view.grid.shown) & set(chosen)]
    singles = [view for view in drawn if isinstance(view, Single)]
    series = [view for view in drawn if isinstance(view, Series)]
    sheet = _sheet(request, singles, _by_scale(chosen), WIDE if series else NARROW)
    width = max(WIDE if series or len(singles) > 1 else NARROW, *(panel.width for panel in sheet.panels), 0.0)
    messages = [_message(view, width) for view in views if not any(view is other for other in drawn)]
    panels = [*sheet.panels, *_series_panels(series, asked, request.top), *messages]
    return replace(sheet, panels=panels, caption=sheet.caption * bool(drawn))


def direct(request: Request) -> Sheet:
    for axes in (_ORDERS, _EITHER_SIDE, _STAGES):
        needed = {name for names in axes.values() for name in names}
        if singles := [v for v in request.views if isinstance(v, Single) and needed <= set(v.grid.shown)]:
            return _sheet(request, singles, axes, NARROW)
    return Sheet([])


def has_indirect_shares(request: Request) -> bool:
    """Whether dependence between the inputs changes any variance index clearly, and by enough to see."""
    singles = [view.grid for view in request.views if isinstance(view, Single)]
    for grid in singles:
        pairs = list(_ORDERS.values()) if "total_full" in grid.shown else list(_EITHER_SIDE.values())
        for own, full in (map(grid.measure, pair) for pair in pairs):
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
        views.append(Single(f"Output {output}", output, request.status(output), "", grid))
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
    findings = request.findings
    verdicts = "verdicts" in findings.details
    width = WIDE if len(axes) > 2 or verdicts else WIDE / 2 if len(views) > 1 else lone_width
    panels = []
    for view in views:
        columns = [
            _column(request, view, views, title, names, axes)
            for title, names in axes.items()
            if set(names) & set(view.grid.shown)
        ]
        remarks = {
            name: f"{verdict}, {({'raises': 'raised', 'masks': 'masked'})[change]}"
            if verdict == "direct" and change in ("raises", "masks")
            else verdict
            for name, verdict, change in findings.detail("verdicts", view.output)[
                ["input", "verdict", "dependence"]
            ].to_numpy()
        }
        panels.append(IndexPanel(view, columns, findings.threshold, request.top, width, remarks))
    caption = f"Estimates with 95% intervals{', given that the model succeeds' * findings.given_success}."
    return Sheet(panels, _key([column for panel in panels for column in panel.columns]), caption)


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
    return Column(title, names, axis_limits(np.concatenate(numbers), scale), guide, level)


def _key(columns: list[Column]) -> Key:
    sharing = dict.fromkeys(name for column in columns if len(column.measures) > 1 for name in column.measures)
    key: Key = [(Line2D([], [], **measure_style(name)), MEASURES[name].label) for name in sharing]
    if thresholds := [column.threshold for column in columns if np.isfinite(column.threshold)]:
        key.append((Line2D([], [], color=QUIET, **GUIDE), f"Threshold {thresholds[0]:g}"))
    if any(np.isfinite(column.noise) for column in columns):
        key.append((Line2D([], [], **NOISE), "Noise stays below"))
    return key


def _series_panels(series: list[Series], asked: Sequence[str] | None, top: int) -> list[Panel]:
    if not series:
        return []
    # The inputs that reach the largest values in any series. They keep their colours from panel to panel.
    sizes = np.concatenate([view.grid.sizes(asked[0] if asked else view.grid.lead) for view in series])
    featured = np.argsort(-np.fmax.reduce(sizes, initial=-np.inf), kind="stable")[: min(top, MOST_LINES)].tolist()
    return [
        SeriesPanel(view, measure, featured, WIDE)
        for view in series
        for measure in dict.fromkeys(asked or [view.grid.lead, *_companions(view)])
        if measure in view.grid.shown
    ]


def _companions(view: Series) -> list[str]:
    return ["delta_independent", *["delta"] * ("withheld" in view.statuses)]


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
        "the conditional means that `analyze` records",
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
}


def plot(request: Request, kind: str) -> ReportFigure:
    """See `Result.plot`."""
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
        # The figure of indices already sets the two stages of delta side by side.
        if name == "direct" and not has_indirect_shares(request):
            continue
        if (sheet := kind.plan(request)).panels:
            yield Exhibit(kind.title, kind.guide, sheet.draw)
