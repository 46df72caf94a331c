import numpy as np
import pandas as pd
import pytest

import apportion as ap
from apportion.examples.kidney.analysis import main
from apportion.examples.kidney.model import DISCOUNT, INPUTS, YEARS, cohort


def test_standard_care_matches_powers_of_its_transition_matrix():
    x = INPUTS.sample(3, rng=0)
    for row, found in zip(x.itertuples(), cohort(x)["qaly_standard"], strict=True):
        leaving = row.early_to_advanced + row.early_to_dialysis + row.early_to_dead
        moves = [
            [1 - leaving, row.early_to_advanced, row.early_to_dialysis],
            [0, 1 - row.advanced_to_dialysis - row.advanced_to_dead, row.advanced_to_dialysis],
            [0, 0, 1 - row.dialysis_to_dead],
        ]
        utilities = [row.utility_early, row.utility_advanced, row.utility_dialysis]
        yearly = np.array([np.linalg.matrix_power(moves, year)[0] @ utilities for year in range(YEARS + 1)])
        assert found == pytest.approx((yearly[1:] + yearly[:-1]) / 2 @ (1 + DISCOUNT) ** -(np.arange(YEARS) + 0.5))


@pytest.mark.slow
def test_the_analysis_agrees_with_nested_monte_carlo(tmp_path):
    main(tmp_path)
    result, outer, inner = ap.load(tmp_path), 20_000, 100
    assert result.best == "tablet" and result.runs <= 2_000

    def gains(x):
        y = pd.DataFrame(cohort(x))
        benefits = 30_000 * y.filter(like="qaly").to_numpy() - y.filter(like="cost").to_numpy()
        return benefits - benefits[:, [1]]

    rows = INPUTS.sample(outer, rng=1)
    others = [name for name in rows if not name.startswith("hr_")]
    expected = np.mean([gains(INPUTS.redraw(rows, others, rng=seed)) for seed in range(2, 2 + inner)], axis=0)
    found = result.rows("evpi").estimate.item(), result.rows("evppi").estimate["hazard ratios"]
    for estimate, best in zip(found, (gains(rows).max(axis=1), expected.max(axis=1)), strict=True):
        assert estimate == pytest.approx(best.mean(), abs=3 * best.std() / np.sqrt(outer))
