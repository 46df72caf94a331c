"""The kinds of figure that a table of indices can have."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from apportion.errors import InputError
from apportion.report.figures import curves, fidelity, index_sheets
from apportion.report.figures.canvas import ReportFigure
from apportion.report.figures.sheet import Request, Sheet
from apportion.report.sections import Exhibit
from apportion.report.wording import listing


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
        index_sheets.indices,
    ),
    "direct": _Kind(
        "Direct against indirect",
        "A full index includes what an input shares with the others, and an independent one leaves it out. Where the "
        "full one is larger, the input borrows from correlated inputs. Where it is smaller, they mask it, or, if a "
        "first index stands beside a total one, they may interact with it.",
        "both full and independent indices, as from `analyze`, `shapley`, `sobol` or `two_stage_delta`",
        index_sheets.direct,
    ),
    "pairs": _Kind(
        "Interactions",
        "The share of the variance that each pair causes beyond what its two inputs do alone.",
        "second-order indices, as from `two_matrix` or `pce`",
        index_sheets.pairs,
    ),
    "effects": _Kind(
        "Direction of effect",
        "The output's mean at each value of a leading input. Correlated inputs move along with it, so a curve can "
        "differ from the model's response to changing that input alone.",
        "the conditional means that `analyze` records",
        curves.effects,
    ),
    "convergence": _Kind(
        "Convergence",
        "The estimates as more rows are used. Curves that level off inside narrowing bands have settled.",
        "the interim estimates that `analyze` records",
        curves.convergence,
    ),
    "fidelity": _Kind(
        "Sampler fidelity",
        "Generated rows should look like the draws, and give the same distribution of each output. The outputs' "
        "curves are computed with the surrogate.",
        "a distribution that was learned from draws",
        fidelity.fidelity,
    ),
}


def plot(request: Request, kind: str) -> ReportFigure:
    """See `Result.plot`."""
    if kind not in _KINDS:
        raise InputError(f"There is no figure of the kind {kind!r}. Choose {listing([*map(repr, _KINDS)], 9, 'or')}.")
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
        if name == "direct" and not index_sheets.has_indirect_shares(request):
            continue
        if (sheet := kind.plan(request)).panels:
            yield Exhibit(kind.title, kind.guide, sheet.draw)
