"""A cohort with chronic kidney disease, followed yearly through four states. All its numbers are invented.

    early -> advanced -> dialysis, and from each to death; a few go from early straight to dialysis

Standard care is compared with a tablet, which slows progression, and an injection, which slows it more and costs more.
"""

import numpy as np
import pandas as pd
from scipy import stats

import apportion as ap

YEARS, DISCOUNT = 30, 0.035
PRICES = {"standard": 0, "tablet": 1_900, "injection": 3_500}  # for each year before dialysis

INPUTS = ap.Blocks(
    # Moves in one year, counted in a registry. The rest stayed where they were.
    ap.Dirichlet({"early_to_advanced": 24, "early_to_dialysis": 2, "early_to_dead": 9}, rest=265),
    ap.Dirichlet({"advanced_to_dialysis": 18, "advanced_to_dead": 10}, rest=92),
    # Both hazard ratios come from comparisons with the same control arm.
    ap.LogNormal(
        median={"hr_tablet": 0.74, "hr_injection": 0.60}, cv={"hr_tablet": 0.10, "hr_injection": 0.17}, corr=0.5
    ),
    ap.Copula({"utility_early": stats.beta(82, 18), "utility_advanced": stats.beta(42, 18)}, 0.6, scale="spearman"),
    {
        "dialysis_to_dead": stats.beta(27, 123),
        "utility_dialysis": stats.beta(13, 12),
        "disutility_injection": stats.gamma(2, scale=0.008),
        "cost_early": stats.gamma(25, scale=24),
        "cost_advanced": stats.gamma(16, scale=200),
        "cost_dialysis": stats.gamma(25, scale=1_400),
    },
)


def cohort(x: pd.DataFrame) -> dict[str, pd.Series]:
    """Each option's discounted cost and quality-adjusted life years, for one patient."""
    outputs = {}
    for option, price in PRICES.items():
        early, advanced, dialysis = _years(x, x.get(f"hr_{option}", 1.0))
        harm = x.get(f"disutility_{option}", 0.0)
        outputs[f"cost_{option}"] = (
            early * (x.cost_early + price) + advanced * (x.cost_advanced + price) + dialysis * x.cost_dialysis
        )
        outputs[f"qaly_{option}"] = (
            early * (x.utility_early - harm) + advanced * (x.utility_advanced - harm) + dialysis * x.utility_dialysis
        )
    return outputs


def _years(x: pd.DataFrame, hazard_ratio: "pd.Series | float") -> np.ndarray:
    """The discounted years in each living state, (3, runs), with moves made half way through a year."""
    moves = np.zeros((3, 3, len(x)))
    for state, onward, dying in (
        (0, x.early_to_advanced + x.early_to_dialysis, x.early_to_dead),
        (1, x.advanced_to_dialysis, x.advanced_to_dead),
        (2, 0 * x.dialysis_to_dead, x.dialysis_to_dead),
    ):
        # Treatment scales the hazard of progression among those who survive the year.
        staying = (1 - onward / (1 - dying)) ** hazard_ratio
        moves[state, 2] = (1 - dying) * (1 - staying)
        moves[state, state] = (1 - dying) * staying
    moves[0, 1] = moves[0, 2] * x.early_to_advanced / (x.early_to_advanced + x.early_to_dialysis)
    moves[0, 2] -= moves[0, 1]
    now, years = np.repeat([[1.0], [0.0], [0.0]], len(x), axis=1), np.zeros((3, len(x)))
    for year in range(YEARS):
        later = np.einsum("ir,ijr->jr", now, moves)
        now, years = later, years + (now + later) / 2 / (1 + DISCOUNT) ** (year + 0.5)
    return years
