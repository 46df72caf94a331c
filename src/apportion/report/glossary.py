"""The measures that a report can show, in the order in which it shows them."""

from dataclasses import dataclass
from typing import Literal

# share: of the variance. distance: between distributions, from 0 to 1. signed: from -1 to 1.
# bound: an upper limit on a share, which may exceed 1. units: on the output's own scale, without limit.
Scale = Literal["share", "distance", "signed", "bound", "units"]


@dataclass(frozen=True)
class Measure:
    """How a measure is presented. `noun` names it inside a sentence."""

    label: str
    noun: str
    meaning: str
    scale: Scale = "share"

    @property
    def is_variance_index(self) -> bool:
        """Only these make an input influential, and only these are blanked when an output is withheld."""
        return self.scale == "share"


MEASURES = {
    "shapley": Measure("Shapley", "share of the variance", "the input's fair share of the variance"),
    "first_full": Measure(
        "First, full", "share of the variance explained alone", "the share that learning this input alone would remove"
    ),
    "total_independent": Measure(
        "Total, independent", "total independent index", "the share left if all other inputs were known"
    ),
    "total_full": Measure("Total, full", "total full index", "the input, what it drags along, and their interactions"),
    "first_independent": Measure(
        "First, independent", "first independent index", "the part of the input that no other explains, acting alone"
    ),
    "first": Measure(
        "First order", "share of the variance explained alone", "the share of the variance that the input causes alone"
    ),
    "total": Measure("Total", "total index", "the share that it causes alone or in interactions with others"),
    "delta": Measure(
        "Delta", "delta", "how far learning the input moves the output's distribution, from 0 to 1", "distance"
    ),
    "delta_independent": Measure(
        "Delta, independent", "direct delta", "delta with the inputs made independent: the direct effect", "distance"
    ),
    "pawn": Measure(
        "PAWN", "PAWN index", "how far learning the input moves the output's cumulative distribution", "distance"
    ),
    "optimal_transport": Measure(
        "Optimal transport",
        "optimal transport index",
        "the work of moving the output's distribution once the input is learned, from 0 to 1",
        "distance",
    ),
    "prcc": Measure(
        "PRCC", "PRCC", "rank correlation with the output, with the other inputs' trends removed", "signed"
    ),
    "dgsm_bound": Measure(
        "Bound on total", "bound on the total index", "an upper limit on the total index, which may exceed 1", "bound"
    ),
    "dgsm": Measure("DGSM", "mean squared derivative", "the mean squared derivative of the output", "units"),
    "mu_star": Measure("Mu*", "mu*", "the mean size of the elementary effects, in the output's units", "units"),
    "mu": Measure("Mu", "mu", "the mean of the elementary effects, with their signs", "units"),
    "sigma": Measure("Sigma", "sigma", "the spread of the elementary effects: curvature or interaction", "units"),
    "second": Measure("Second order", "interaction", "the share that a pair causes beyond what each does alone"),
    "unexplained": Measure("Unexplained", "unexplained share", "the share left if every input were known"),
}

# The one measure that belongs to an output, not to an input. `second` belongs to a pair, in details["pairs"].
UNEXPLAINED = "unexplained"
VARIANCE_INDICES = [name for name, measure in MEASURES.items() if measure.is_variance_index]
