"""The measures that a report can show, in the order in which it shows them, and the papers that it can cite."""

import re
from dataclasses import dataclass
from typing import Literal

from apportion.wording import decimal, percent, significant

ZERO = 0.0005  # prints as 0.000
NEGLIGIBLE, SMALL = 0.02, 0.05  # the shares of the variance that sentences call "about 0" and "little"
CORRELATED = 0.25  # a weaker rank correlation carries about a SMALL share, and goes unmentioned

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
    "proportional": Measure(
        "Proportional", "proportional share of the variance", "a fair share that gives an unused input nothing"
    ),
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
    "nonadditive": Measure("Nonadditive", "interaction", "the share that no sum of one-input functions explains"),
    "pair": Measure("Pair", "interaction", "the share that a function of the pair adds to the best such sum"),
    "remaining_sd": Measure(
        "SD if learned",
        "remaining SD",
        "the output's SD, on average, once this input alone is known",
        "units",
    ),
    "unexplained": Measure("Unexplained", "unexplained share", "the share left if every input were known"),
    "probability": Measure("Probability", "probability", "the chance that the output passes the level", "units"),
}

# The measures that belong to an output, not to an input. `second` belongs to a pair, in details["pairs"].
OF_THE_OUTPUT = UNEXPLAINED, PROBABILITY = "unexplained", "probability"
REMAINING_SD = "remaining_sd"  # reports work it out from a first-order index
VARIANCE_INDICES = [name for name, measure in MEASURES.items() if measure.is_variance_index]


_EMS, _JUQ = "Environmental Modelling & Software", "SIAM/ASA Journal on Uncertainty Quantification"
_RESS = "Reliability Engineering & System Safety"
_CPC = "Computer Physics Communications"


def tabled(measure: str, value: float) -> str:
    """A measure's value in a table."""
    return significant(value) if MEASURES[measure].scale == "units" or abs(value) >= 100 else decimal(value)


def spoken(measure: str, value: float) -> str:
    """A measure's value in a sentence. Only a share of the variance is a percentage."""
    scale = MEASURES[measure].scale
    if scale == "share":
        return percent(value)
    return significant(value) if scale == "units" or abs(value) >= 10 else f"{value:z.{2 + (abs(value) < 0.0095)}f}"


def spoken_range(measure: str, low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([spoken(measure, low), spoken(measure, high)]))


_REFERENCES = [
    "Azzini, Mara and Rosati (2021). Comparison of two sets of Monte Carlo estimators of Sobol' indices. "
    f"{_EMS} 144, 105167.",
    f"Borgonovo (2007). A new uncertainty importance measure. {_RESS} 92, 771-784.",
    "Borgonovo, Figalli, Plischke and Savaré (2024). Global sensitivity analysis via optimal transport. "
    "Management Science 71, 3809-3828.",
    "Campolongo, Cariboni and Saltelli (2007). An effective screening design for sensitivity analysis of large "
    f"models. {_EMS} 22, 1509-1518.",
    "Chernozhukov, Chetverikov, Demirer, Duflo, Hansen, Newey and Robins (2018). Double/debiased machine learning for "
    "treatment and structural parameters. The Econometrics Journal 21, C1-C68.",
    "Da Veiga (2015). Global sensitivity analysis with dependence measures. "
    "Journal of Statistical Computation and Simulation 85, 1283-1305.",
    "De Carlo, Tosca, Melillo and Magni (2023). A two-stages global sensitivity analysis by using the delta "
    "sensitivity index in presence of correlated inputs. Journal of Pharmacokinetics and Pharmacodynamics 50, 395-409.",
    "Del Moral, Doucet and Jasra (2006). Sequential Monte Carlo samplers. "
    "Journal of the Royal Statistical Society B 68, 411-436.",
    "Herin, Il Idrissi, Chabridon and Iooss (2024). Proportional marginal effects for global sensitivity analysis. "
    f"{_JUQ} 12, 667-692.",
    f"Jansen (1999). Analysis of variance designs for model output. {_CPC} 117, 35-43.",
    "Mara, Tarantola and Annoni (2015). Non-parametric methods for global sensitivity analysis of model output with "
    f"dependent inputs. {_EMS} 72, 173-183.",
    "Morris (1991). Factorial sampling plans for preliminary computational experiments. Technometrics 33, 161-174.",
    f"Owen (2014). Sobol' indices and Shapley value. {_JUQ} 2, 245-251.",
    "Pianosi and Wagener (2018). Distribution-based sensitivity analysis from a generic input-output sample. "
    f"{_EMS} 108, 197-207.",
    "Plischke, Borgonovo and Smith (2013). Global sensitivity measures from given data. "
    "European Journal of Operational Research 226, 536-550.",
    f"Saltelli (2002). Making best use of model evaluations to compute sensitivity indices. {_CPC} 145, 280-297.",
    "Saltelli, Annoni, Azzini, Campolongo, Ratto and Tarantola (2010). Variance based sensitivity analysis of model "
    f"output. Design and estimator for the total sensitivity index. {_CPC} 181, 259-270.",
    "Saltelli, Tarantola and Chan (1999). A quantitative model-independent method for global sensitivity analysis of "
    "model output. Technometrics 41, 39-56.",
    "Sobol' and Kucherenko (2009). Derivative based global sensitivity measures and their link with global "
    "sensitivity indices. Mathematics and Computers in Simulation 79, 3009-3017.",
    "Song, Nelson and Staum (2016). Shapley effects for global sensitivity analysis: theory and computation. "
    f"{_JUQ} 4, 1060-1083.",
    "Strong, Oakley and Brennan (2014). Estimating multiparameter partial expected value of perfect information from a "
    "probabilistic sensitivity analysis sample: a nonparametric regression approach. "
    "Medical Decision Making 34, 311-326.",
    f"Sudret (2008). Global sensitivity analysis using polynomial chaos expansions. {_RESS} 93, 964-979.",
    "Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and localization: an "
    "improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16, 667-718.",
    "Wang (2026). PLOS Computational Biology, doi:10.1371/journal.pcbi.1013312.",
]


def cited_in(text: str) -> list[str]:
    """The references that `text` cites by author and year. "And others" or "et al." may follow the first author."""
    found = []
    for reference in _REFERENCES:
        authors, year = re.split(r" \(|\)", reference)[:2]
        first = re.split(", | and ", authors)[0]
        if re.search(rf"({re.escape(authors)}|{re.escape(first)} (and others|et al\.)),? \(?{year}", text):
            found.append(reference)
    return found
