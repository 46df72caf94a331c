import numpy as np
import pytest
from moment_independent.delta_cases import assert_near, normal, uniform
from scipy.special import ndtr, ndtri

import apportion as ap

CORRELATIONS = np.array([2, 1, 0]) / np.sqrt(5)


def distances(correlation: float, slices: int) -> np.ndarray:
    """Kolmogorov-Smirnov distances for a bivariate normal, by quadrature."""
    x, y = ndtri((np.arange(200 * slices) + 0.5) / (200 * slices)), np.linspace(-4, 4, 801)
    within = ndtr((y - correlation * x[:, None]) / np.sqrt(1 - correlation**2)).reshape(slices, 200, -1).mean(axis=1)
    return np.abs(within - ndtr(y)).max(axis=1)


@pytest.mark.parametrize(("statistic", "slices"), [("median", 10), ("median", 5), ("mean", 10), ("max", 10)])
def test_pawn_of_a_linear_function(statistic, slices):
    x = normal(40_000, 3)
    result = ap.pawn(x, outputs=np.exp(2 * x.x1 + x.x2), statistic=statistic, slices=slices, rng=0)
    assert_near(result.to_frame(), [getattr(np, statistic)(distances(r, slices)) for r in CORRELATIONS], 0.03)


@pytest.mark.parametrize("options", [{"slices": 1}, {"slices": 101}, {"slices": 2.5}, {"statistic": "min"}])
def test_pawn_refuses_bad_options(options):
    with pytest.raises(ap.InputError, match=next(iter(options))):
        ap.pawn(normal(200, 2), lambda x: x.x1, **options)


def test_transport_of_a_linear_function():
    x = normal(20_000, 3)
    result = ap.optimal_transport(x, lambda x: 1e-9 * (2 * x.x1 + x.x2) + 1, false_positives=0.01, rng=0)
    assert_near(result.to_frame(), 1 - np.sqrt(1 - CORRELATIONS**2), 0.02)
    assert "x3 cannot be told from 0" in str(result)


def test_transport_of_a_binary_output():
    u = uniform(20_000, 2)
    # Moving a Bernoulli from 1/2 to x1 costs |x1 - 1/2|, which is 1/4 on average, and the variance is 1/4.
    assert_near(ap.optimal_transport(u, outputs=u.x1 + u.x2 > 1, rng=0).to_frame(), 0.5, 0.025)


def test_transport_withholds_heavy_tails():
    x = normal(1_000, 2)
    y = 2 * x.x1 + x.x2
    result = ap.optimal_transport(x, outputs={"log": y, "heavy": np.exp(y), "flat": 0 * y}, rng=0)
    assert result.outputs.status.tolist() == ["ok", "withheld", "undefined"]
    assert result.to_frame().query("output == 'heavy'")[["estimate", "low", "high"]].isna().all(axis=None)
    assert "logarithm" in str(result)
