"""Sobol' indices from the coefficients of a polynomial chaos expansion."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from apportion.arrays import Floats, Ints, Seed
from apportion.draws.draws import coded
from apportion.errors import InputError
from apportion.intervals import too_heavy
from apportion.joints import Joint
from apportion.joints.quasi_random import points
from apportion.methods.independent.experiment import Experiment, Standard
from apportion.models import ModelLike
from apportion.models.outputs import given_table
from apportion.randomness import repeatable
from apportion.results.result import Result
from apportion.study.groups import Groups
from apportion.study.intake import THRESHOLD
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.surrogates.chaos_fitting import validated_fit
from apportion.surrogates.polynomial_chaos import Polynomials

_MOST_TERMS, _RESAMPLES = 400, 400


class Chaos(NamedTuple):
    """`indices` is (estimate, low, high) by (first, total, pairs) by outputs. `missed` is a share of the variance."""

    indices: Floats
    missed: Floats
    terms: int
    shrunk: bool


def analyse(
    families: list[Polynomials], scores: Floats, values: Floats, owners: Ints, pairs: bool, rng: np.random.Generator
) -> Chaos:
    """`values` are standardised, and share one set of terms."""
    (expansion, columns, influence, residuals, _), held_out = validated_fit(families, scores, values, _MOST_TERMS)
    errors = np.square(residuals), np.square(held_out)
    missed = np.maximum(*(own.mean(axis=0) for own in errors))
    most_missed = np.maximum(*(own.mean(axis=0) + 2 * own.std(axis=0) / np.sqrt(len(own)) for own in errors)) + 1e-6

    def shares(coefficients: Floats) -> Floats:
        parts = replace(expansion, coefficients=coefficients).parts(owners, int(owners.max()) + 1, pairs=pairs)
        return np.vstack(parts[2:]) / np.maximum(np.square(coefficients[1:]).sum(axis=0), 1e-300)

    # Selection makes residuals too small, so they are scaled up to the held-out error.
    residuals *= np.sqrt(np.maximum(missed / np.maximum(np.square(residuals).mean(axis=0), 1e-300), 1))
    signs = rng.choice(np.array([-1, 1], np.int8), (len(scores), _RESAMPLES))
    resampled = (
        shares(own[:, None] + (influence * residual) @ signs)
        for own, residual in zip(expansion.coefficients.T, residuals.T, strict=True)
    )
    estimate = shares(expansion.coefficients)
    low, high = np.stack([np.quantile(own, [0.025, 0.975], axis=1) for own in resampled], axis=2)
    # What the expansion misses may belong wholly to any one index, or to the others; and some was fitted by chance.
    low = np.minimum(low, estimate) / (1 + most_missed) - most_missed * np.vdot(columns, influence) / len(scores)
    high = np.maximum(high, estimate) + most_missed * (1 - estimate)
    # Where the runs do not show the expansion's whole variance, the rest is extrapolated into the tails.
    whole = np.maximum(np.square(expansion.coefficients[1:]).sum(axis=0), 1e-300)
    unseen = np.abs(1 - (columns.T @ expansion.coefficients).var(axis=0) / whole)
    reach = np.sqrt(most_missed * unseen * estimate)
    return Chaos(
        np.stack([estimate, low - reach, high + reach]), missed, len(expansion.terms), expansion.priors is not None
    )


_LEAST_RUNS, _MOST_RUNS = 32, 32_768
_MOST_ALONE = 8  # more outputs share one set of terms
_MOST_MISSED = 0.25


# So few runs fit far better as a whole Sobol' net, so none is kept back to check the model. An unsound one shows in the
# share of the variance that the expansion misses.
_WHOLE_BUDGET = 256


@method()
def pce(
    loop: Loop,
    /,
    inputs: Joint,
    model: ModelLike | None = None,
    *,
    runs: pd.DataFrame | None = None,
    outputs: Any = None,
    budget: int | None = None,
    second_order: bool | None = None,
    groups: Groups | None = None,
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
    rows: pd.DataFrame | None = None,
) -> Steps[Result]:
    """`first` and `total` of independent inputs, from the coefficients of a sparse polynomial chaos expansion.

    The polynomials are orthonormal under each input's distribution (Sudret 2008), and the terms are chosen from the
    runs. Up to 256 runs, many shrunk terms take their place unless these predict worse. Intervals come from a wild
    bootstrap, widened by the share of the variance that the expansion misses on held-out runs. That share is
    `outputs["missed"]`; above a quarter, the output is withheld.

    Args:
        inputs: a joint distribution of independent inputs.
        model: as in `analyze`.
        runs: in place of a model, inputs drawn from `inputs`, at random or by a space-filling design.
        outputs: the model's outputs at `runs`.
        budget: the most model runs. By default 512, or 32 for each input. At most 32,768 are used.
        second_order: whether to give each pair's own share, in `details["pairs"]`. By default, up to 20 inputs.
        groups: names for sets of inputs that are to count as one.
        threshold: as in `analyze`.
        rng: a seed or generator.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
        rows: another name for `runs`.
    """
    rows = runs if rows is None else rows
    if (model is None) == (outputs is None) or (rows is None) != (outputs is None):
        raise InputError("Give either a model, or both `runs` and the `outputs` at them.")
    experiment = Experiment(loop, inputs, groups, threshold)
    size, count = len(experiment.marginals), len(experiment.players)
    if model is None:
        scores, values = _given(experiment, rows, outputs)
    else:
        experiment.require_budget(max(_LEAST_RUNS, min(budget or 0, _WHOLE_BUDGET)))
        scores = points(min(experiment.budget or max(512, 32 * size), _MOST_RUNS), size, experiment.stream("design"))
        values = yield from experiment.run(experiment.values(scores))
    standard, pairs = Standard(values), experiment.wants_pairs(second_order)
    live, families = np.flatnonzero(standard.live), Polynomials.families(experiment.marginals)
    numbers = np.full((3, values.shape[1], 2 * count + pairs * count * (count - 1) // 2), np.nan)
    missed, terms = np.full((2, values.shape[1]), np.nan)
    ways = set()
    with repeatable():
        for own in live[:, None] if len(live) <= _MOST_ALONE else [live]:
            owners, signs = experiment.players.owners, experiment.stream("bootstrap")
            found = analyse(families, scores, standard.values[:, own], owners, pairs, signs)
            numbers[:, own], missed[own], terms[own] = found.indices.mT.clip(0, 1), found.missed, found.terms
            ways.add("empirical Bayes shrinkage" if found.shrunk else "adaptive forward selection")
    poor = [
        f"The expansion misses {min(share, 1):.0%} of its variance on held-out runs, so it is too rough, or too noisy, "
        "for polynomials at this budget. Raise the budget, or use `two_matrix`."
        for share in missed
    ]
    return experiment.result(
        {"first": numbers[..., :count], "total": numbers[..., count : 2 * count]},
        standard,
        np.select([too_heavy(np.square(standard.values)), missed > _MOST_MISSED], [standard.heavy_reasons, poor], ""),
        (scores, values),
        details=experiment.pair_table(numbers[..., 2 * count :]),
        columns={"missed": missed, "terms": terms},
        method=(
            f"Sobol' indices were read from a polynomial chaos expansion (Sudret 2008), fitted to {len(scores):,} "
            f"runs by {' or '.join(sorted(ways)) or 'least squares'}. The 95% intervals come from a wild bootstrap, "
            "widened by the share of the variance that the expansion misses on held-out runs."
        ),
    )


def _given(experiment: Experiment, rows: Any, outputs: Any) -> tuple[Floats, Floats]:
    """Distinct runs in a random order, so that held-out ones are unseen and typical."""
    joint = experiment.joint
    if not isinstance(rows, pd.DataFrame) or set(joint.names) - set(rows.columns):
        raise InputError(f"`runs` must be a DataFrame with the columns {', '.join(joint.names)}.")
    if text := [name for name in joint.names if name not in joint.categories and rows[name].dtype.kind not in "biuf"]:
        raise InputError(f"`{text[0]}` in `runs` must hold numbers.")
    given = coded(rows, joint.names, joint.categories)
    values = experiment.loop.accept(joint.frame(given), given_table(outputs, rows.index, joint.names))
    picks = experiment.stream("order").permutation(np.unique(given, axis=0, return_index=True)[1])[:_MOST_RUNS]
    if len(picks) < _LEAST_RUNS:
        raise InputError(f"`pce` needs at least {_LEAST_RUNS} distinct runs, and there are {len(picks)}.")
    scores, slack = np.empty((len(picks), len(joint.names))), 0.02 + 2.5 / np.sqrt(len(picks))
    for j, (name, marginal) in enumerate(zip(joint.names, experiment.marginals, strict=True)):
        column, (low, high) = given[picks, j], marginal.support
        below = np.searchsorted(np.sort(column), column, side="right") / len(column)
        if not ((low <= column) & (column <= high)).all() or np.abs(marginal.cdf(column) - below).max() > slack:
            raise InputError(
                f"`{name}` in `runs` does not follow its distribution in `inputs`, {marginal.description}. Give the "
                "distribution that the rows came from, or use `sobol(rows, outputs=...)`."
            )
        scores[:, j] = marginal.forward(column)
    ranks = Standard(ndtr(scores)).values
    links = np.abs(np.triu(ranks.T @ ranks / len(ranks), 1))
    if links.max() > 2 * slack:
        first, second = (joint.names[j] for j in np.unravel_index(links.argmax(), links.shape))
        raise InputError(f"`{first}` and `{second}` are dependent in `runs`. Use `sobol(rows, outputs=...)`.")
    return scores, values[picks]
