"""Decisions on Gaussian inputs whose expected net benefits, given any linear view of them, have a closed form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr, ndtri

import apportion as ap


@dataclass(frozen=True, eq=False)
class Case:
    """`expected(means, cov)` gives the mean outputs, by name, for rows of normal inputs with that covariance.

    A study sees each of its inputs with a normal error of the given standard deviation.
    """

    mean: dict
    cov: np.ndarray
    expected: Callable
    sets: dict = field(default_factory=dict)
    errors: dict = field(default_factory=dict)

    @property
    def joint(self):
        return ap.Gaussian(self.mean, self.cov)

    def draws(self, count, seed):
        rows = np.random.default_rng(seed).multivariate_normal(list(self.mean.values()), self.cov, count)
        return pd.DataFrame(rows, columns=list(self.mean))

    def model(self, x):
        return pd.DataFrame(self.expected(x[list(self.mean)].to_numpy().T, 0 * self.cov), index=x.index)

    @property
    def studies(self):
        def study(errors):
            return lambda x, rng: rng.normal(x[list(errors)], list(errors.values()))

        return {name: study(errors) for name, errors in self.errors.items()}

    def given(self, errors):
        """The expected outputs at quasi-random values of some inputs, each seen with an error."""
        seen = [list(self.mean).index(name) for name in errors]
        root = np.linalg.cholesky(self.cov[np.ix_(seen, seen)] + np.diag(np.square(list(errors.values()))))
        slopes = np.linalg.solve(root, self.cov[seen]).T
        scores = ndtri(stats.qmc.Sobol(len(seen), rng=0).random_base2(18 if len(seen) > 1 else 14) + 2.0**-31)
        means = np.array(list(self.mean.values()))[:, None] + slopes @ scores.T
        return pd.DataFrame(self.expected(means, self.cov - slopes @ slopes.T))

    @cache  # noqa: B019 (the cases live as long as the module)
    def truth(self, prices=None):
        """A Series by measure and input or, with prices, a DataFrame with a column for each."""
        views = {("evpi", ""): dict.fromkeys(self.mean, 0)}
        views |= {("evppi", name): {name: 0} for name in self.mean}
        views |= {("evppi", name): dict.fromkeys(members, 0) for name, members in self.sets.items()}
        views |= {("evsi", name): errors for name, errors in self.errors.items()}
        found = {}
        for key, errors in views.items():
            outputs = self.given(errors)
            costs, effects = (outputs.filter(like=word).to_numpy() for word in ("cost", "effect"))
            each = [outputs.to_numpy()] if prices is None else (price * effects - costs for price in prices)
            found[key] = [benefits.max(axis=1).mean() - benefits.mean(axis=0).max() for benefits in each]
            if key[0] == "evpi" and prices is None:
                best = outputs.mean().idxmax()
                found["chance_wrong", ""] = [(outputs.max(axis=1) > outputs[best]).mean()]
                found["acceptability", best] = [(outputs.idxmax(axis=1) == best).mean()]
        table = pd.DataFrame(found, index=prices).T
        return table[0] if prices is None else table


def beside(result, truth):
    """The result's rows at its threshold, in the order of `truth`."""
    rows = pd.concat({measure: result.rows(measure) for measure in truth.index.unique(0)})
    return rows.loc[truth.index].assign(truth=truth)


def covariance(spreads, correlations):
    corr = np.eye(len(spreads))
    for (i, j), value in correlations.items():
        corr[i, j] = corr[j, i] = value
    return corr * np.outer(spreads, spreads)


# `twin` is not in the model, and is worth learning only for what it tells about `a`.
LINEAR = Case(
    {"a": 1, "b": 0, "c": 0.3, "twin": 0, "idle": 0},
    covariance([1, 2, 1, 1, 1], {(0, 3): 0.8, (1, 2): -0.3}),
    lambda m, cov: {"wait": 0 * m[0], "act": m[0] - m[1], "hedge": 0.2 + 0.4 * m[0] + m[2]},
    sets={"ab": ["a", "b"], "bc": ["b", "c"]},
    errors={"small": {"a": 1.0}, "both": {"a": 0.3, "b": 2.0}},
)


def _flood(m, cov):
    """A dike fails when log flow + log roughness passes its height, and the damage is lognormal."""
    level = np.array([1.0, 1, 0, 0, 0])
    damage = np.exp(m[2] + cov[2, 2] / 2)
    middle, spread = level @ m + level @ cov[:, 2], np.sqrt(max(level @ cov @ level, 1e-18))
    building = np.exp(m[3] + cov[3, 3] / 2)
    options = {"none": (0.2, 0), "low": (0.7, 0.22), "high": (1.3, 0.42)}
    return {
        name: -cost * building - damage * ndtr((middle - height) / spread) for name, (height, cost) in options.items()
    }


# Steps and skew, which no surrogate matches.
FLOOD = Case(
    dict.fromkeys(["flow", "roughness", "damage", "building", "idle"], 0),
    covariance([0.5, 0.25, 0.5, 0.3, 1], {(0, 2): 0.5}),
    _flood,
    sets={"river": ["flow", "roughness"], "all but one": ["flow", "roughness", "damage", "idle"]},
    errors={"gauge": {"flow": 0.3}},
)


def _treatments(m, cov):
    def product(*factors):
        a, b, c = (factor - 1 for factor in factors)
        return m[a] * m[b] * m[c] + m[a] * cov[b, c] + m[b] * cov[a, c] + m[c] * cov[a, b]

    return {
        "cost_old": m[0] + product(2, 3, 4),
        "cost_new": m[10] + product(12, 13, 4),
        "effect_old": product(5, 6, 7) + product(8, 9, 10),
        "effect_new": product(14, 15, 16) + product(17, 18, 19),
    }


# Brennan, Kharroubi, O'Hagan and Chilcott (2007), with an unused twentieth input. At 10,000 they give an EVPI of 1,047,
# and 248, 841 and 538 for the three sets.
TREATMENTS = Case(
    {
        f"x{i}": mean
        for i, mean in enumerate(
            [1000, 0.1, 5.2, 400, 0.7, 0.3, 3, 0.25, -0.1, 0.5, 1500, 0.08, 6.1, 0.8, 0.3, 3, 0.2, -0.1, 0.5, 0], 1
        )
    },
    covariance(
        [1, 0.02, 1, 200, 0.1, 0.1, 0.5, 0.1, 0.02, 0.2, 1, 0.02, 1, 0.1, 0.05, 1, 0.05, 0.02, 0.2, 1],
        {(i, j): 0.6 for i in (4, 6, 13, 15) for j in (4, 6, 13, 15) if i < j},
    ),
    _treatments,
    sets={"response": ["x5", "x14"], "trial": ["x5", "x6", "x14", "x15"], "duration": ["x7", "x16"]},
)


def _waves(m, cov):
    """An effect that rises and falls, and an interaction with no main effect."""
    wave = np.sin(2 * m[0]) * np.exp(-2 * cov[0, 0])
    return {"stay": 0 * m[0], "go": 0.1 + wave + m[1] * m[2] + cov[1, 2] + 0.5 * (m[3] ** 2 + cov[3, 3] - 1)}


WAVES = Case(
    dict.fromkeys("abcd", 0),
    covariance([1, 1, 1, 1], {(0, 3): 0.5}),
    _waves,
    sets={"bc": ["b", "c"], "abc": ["a", "b", "c"]},
    errors={"pair": {"b": 0.5, "c": 0.5}},
)
CASES = {"linear": LINEAR, "flood": FLOOD, "waves": WAVES}
