"""First-order indices by regression."""

import pytest

import apportion as ap
from apportion.draws.sample import Sample
from apportion.methods.variance.main_effects import first_independent


@pytest.mark.parametrize("folds", [1, 2, 8])
def test_every_draw_is_mapped_however_few_the_folds(folds):
    """With Y = X1 and a correlation of 0.6, the part of X1 that X2 does not explain is 0.64 of the variance."""
    joint = ap.Gaussian({"a": 0, "b": 0}, [[1, 0.6], [0.6, 1]])
    sample = Sample.of(ap.as_draws(joint.sample(4_000, rng=0)))
    y = (sample.rows[:, :1] - sample.rows[:, 0].mean()) / sample.rows[:, 0].std()
    sums = first_independent(sample.with_values(y), y**2, [0, 1], joint.sampler, [joint.sampler] * folds).sums
    explained, whole = sums.mean(axis=0)[..., 0]
    assert explained / whole == pytest.approx([0.64, 0], abs=0.04)  # four standard errors
