"""Posteriors of the shapes that hierarchical models give, with exact draws and an exact density."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import softmax


@dataclass(frozen=True, eq=False)
class Posterior:
    """`sample`, `log_density` and `function` work on arrays with the columns `names`. The function reads `used`."""

    names: list[str]
    sample: Callable
    log_density: Callable
    function: Callable
    used: list[int]
    shapley: Callable | None = None

    def draws(self, count, seed):
        """With the columns shuffled, so that their order gives no structure away."""
        rng = np.random.default_rng(seed)
        return pd.DataFrame(self.sample(count, rng), columns=self.names)[rng.permutation(self.names)]

    def model(self, x):
        return self.function(x[self.names].to_numpy())

    def density(self, x):
        return self.log_density(x[self.names].to_numpy())

    @cached_property
    def truth(self):
        """`first_full` from bins of 200,000 draws, `total_independent` by quadrature, and any Shapley effects."""
        x = self.sample(200_000, np.random.default_rng(999))
        y = self.function(x)
        bins = [y[np.argsort(column)].reshape(200, -1) for column in x.T]
        first = [b.mean(axis=1).var() - b.var(axis=1).mean() / b.shape[1] for b in bins]
        total = [self._left(x[:30_000], j) if j in self.used else 0 for j in range(len(self.names))]
        truth = pd.DataFrame({"first_full": first, "total_independent": total}, self.names).clip(lower=0) / y.var()
        return truth.assign(shapley=self.shapley()) if self.shapley else truth

    def _left(self, x, j):
        offsets = 10 * x[:, j].std() * np.linspace(-1, 1, 81) ** 3
        logs, values = np.empty((2, len(offsets), len(x)))
        for k, offset in enumerate(offsets):
            moved = x + offset * (np.arange(x.shape[1]) == j)
            with np.errstate(all="ignore"):
                logs[k], values[k] = self.log_density(moved), self.function(moved)
        mass = softmax(np.nan_to_num(logs, nan=-np.inf) + np.log(np.gradient(offsets))[:, None], axis=0)
        values = np.where(mass > 0, values, 0)
        return ((mass * values**2).sum(axis=0) - (mass * values).sum(axis=0) ** 2).mean()


def _shapley(weights, means, inputs, function):
    """Of the component and then its inputs. In component k, `inputs[k]` and `function[k]` multiply N(means[k], I)."""
    rng, (count, size) = np.random.default_rng(0), means.shape
    gains, rows = np.zeros(size + 1), np.arange(60)
    for _ in range(1_500):
        order, place = rng.permutation(size), rng.integers(size + 1)
        own = rng.choice(count, len(rows), p=weights / weights.sum())
        noise = means[own] + rng.normal(size=(len(rows), size))
        x, y = np.einsum("nij,nj->ni", inputs[own][:, order], noise), (function[own] * noise).sum(axis=1)
        turn, upper = np.linalg.qr(inputs[:, order].mT)
        scores = np.linalg.solve(upper.mT, x.T - inputs[:, order] @ means[..., None])
        steps = np.stack([turn.mT @ function[..., None] * scores, -(scores**2) / 2])
        steps[1] -= np.log(np.abs(upper.diagonal(0, 1, 2)))[..., None]
        guesses, logs = np.pad(steps.cumsum(axis=2), [(0, 0), (0, 0), (1, 0), (0, 0)])
        guesses += (function * means).sum(axis=1)[:, None, None]
        blind = (softmax(logs + np.log(weights)[:, None, None], axis=0) * guesses).sum(axis=0)
        path = np.vstack([blind[: place + 1], guesses[own, place:, rows].T])
        gains[np.insert(order + 1, place, 0)] += np.square(np.diff(path, axis=0)).mean(axis=1)
    assert np.allclose(path[-1], y)
    return gains / gains.sum()


def mixed_model(design, kinds, scales, noise, output, seed, reported=None):
    """Data are `design` times the effects, plus noise. Effect j has the prior scale `kinds[j]`, or 3 where that is -1.

    The true `scales` make the data, and have half-normal priors. The inputs are the scales, and then `reported` times
    the effects or, without it, the effects over their scales. The function is `output` times the effects.
    """
    rng, kinds, count = np.random.default_rng(seed), np.array(kinds), len(scales)

    def priors(taus):
        return np.c_[taus, np.full(len(taus), 3.0)][:, kinds]

    data = design @ (priors([scales])[0] * rng.normal(size=len(kinds))) + noise * rng.normal(size=len(design))
    information, pull = (design.T / noise**2) @ design, design.T @ (data / noise**2)

    def given(taus):
        """The Cholesky factor of the standardised effects' precision, and their whitened mean."""
        spreads = priors(taus)
        root = np.linalg.cholesky(information * spreads[:, None] * spreads[:, :, None] + np.eye(len(kinds)))
        return root, np.linalg.solve(root, (spreads * pull)[..., None])[..., 0]

    cells = {1: 600, 2: 90}[count]
    step = 5 * np.array(scales) / cells
    grid = (np.array(list(product(range(cells), repeat=count))) + 0.5) * step

    def sample(n, rng):
        root, mean = given(grid)
        logs = (mean**2).sum(axis=1) / 2 - np.log(root.diagonal(0, 1, 2)).sum(axis=1) - (grid**2).sum(axis=1) / 2
        taus = rng.choice(grid, n, p=softmax(logs)) + step * rng.uniform(-0.5, 0.5, (n, count))
        z = np.empty((n, len(kinds)))
        for part in np.array_split(np.arange(n), -(-n // 2_000)):
            root, mean = given(taus[part])
            z[part] = np.linalg.solve(root.mT, (mean + rng.normal(size=mean.shape))[..., None])[..., 0]
        return np.c_[taus, z if reported is None else (z * priors(taus)) @ reported.T]

    def effects(x):
        return x[:, count:] * priors(x[:, :count]) if reported is None else x[:, count:] @ np.linalg.inv(reported).T

    def log_density(x):
        taus, e = x[:, :count], effects(x)
        spreads = priors(np.abs(taus))
        logs = e @ pull - ((e @ information) * e + (e / spreads) ** 2).sum(axis=1) / 2 - (taus**2).sum(axis=1) / 2
        logs -= 0 if reported is None else np.log(spreads).sum(axis=1)
        return np.where(((taus > 0) & (taus < cells * step)).all(axis=1), logs, -np.inf)

    def shapley():
        """With the one scale on a grid, the rest is a mixture of Gaussians, and the function linear in each."""
        taus = grid[7::15]
        root, mean = given(taus)
        weights = softmax((mean**2).sum(axis=1) / 2 - np.log(root.diagonal(0, 1, 2)).sum(axis=1) - taus[:, 0] ** 2 / 2)
        likely = weights > 1e-4
        colour, spreads = np.linalg.inv(root[likely]).mT, priors(taus[likely])[..., None]
        inputs = colour if reported is None else reported @ (spreads * colour)
        return _shapley(weights[likely], mean[likely], inputs, output @ (spreads * colour))

    names = [f"tau{k + 1}" for k in range(count)] + [f"b[{j + 1}]" for j in range(len(kinds))]
    reads = np.flatnonzero(output if reported is None else np.abs(output @ np.linalg.inv(reported)) > 1e-9)
    used = [*(sorted(set(kinds[reads]) - {-1}) if reported is None else []), *(count + reads)]
    return Posterior(names, sample, log_density, lambda x: effects(x) @ output, used, shapley if count == 1 else None)


def intercepts(groups=12, *, centred):
    """A mean and an effect for each group. The output is the first group's level, less half the second's."""
    levels = np.c_[np.ones(groups), np.eye(groups)]
    noise = 1 / np.sqrt(np.r_[40, np.random.default_rng(0).integers(2, 20, groups - 1)])
    reported = np.vstack([np.eye(groups + 1)[0], levels]) if centred else None
    return mixed_model(levels, [-1] + [0] * groups, [0.3], noise, levels[0] - levels[1] / 2, 1, reported)


def varying_slopes(groups=10):
    """An intercept and a slope for each group, non-centred. The output is a prediction for the first group."""
    rng = np.random.default_rng(2)
    member, dose = np.eye(groups)[np.repeat(np.arange(groups), 6)], rng.uniform(0, 2, (6 * groups, 1))
    design, first = np.c_[np.ones(len(dose)), dose, member, member * dose], np.eye(groups)[0]
    kinds = [-1, -1] + [0] * groups + [1] * groups
    return mixed_model(design, kinds, [0.5, 0.4], 0.7, np.r_[1, 2, first, 2 * first], 3)


def crossed_effects(rows=14, columns=7):
    """Subjects by items with a third of the cells missing, non-centred. The output is one cell's mean."""
    cells = np.array([np.r_[1, a, b] for a in np.eye(rows) for b in np.eye(columns)])
    seen = np.random.default_rng(4).random(len(cells)) < 2 / 3
    return mixed_model(cells[seen], [-1] + [0] * rows + [1] * columns, [0.5, 0.4], 0.8, cells[0], 5)


def random_walk(steps=24, *, centred):
    """A level that drifts and is seen with noise. The output is its rise over the last third of the time."""
    path = np.tri(steps)
    output = path[-1] - path[2 * steps // 3]
    return mixed_model(path, [-1] + [0] * (steps - 1), [0.3], 0.5, output, 6, path if centred else None)


def horseshoe(size=8):
    """Means tau lambda_j z_j, two of them large, with half-Cauchy scales. The output is a sum of three."""
    data = np.r_[3.0, -4.0, 1.5, np.random.default_rng(7).normal(size=size - 3)]
    edges = np.linspace(-9, 7, 641)
    grid, width = np.exp((edges[1:] + edges[:-1]) / 2), edges[1] - edges[0]

    def sample(n, rng):
        prior, variance = grid / (1 + grid**2), 1 + np.outer(grid, grid)[..., None] ** 2
        mass = prior[:, None] * np.exp(-(data**2) / variance / 2) / np.sqrt(variance)
        cell = rng.choice(len(grid), n, p=softmax(np.log(prior) + np.log(mass.sum(axis=1)).sum(axis=1)))
        levels = mass.cumsum(axis=1) / mass.sum(axis=1, keepdims=True) + np.arange(len(grid))[:, None, None]
        own = [np.searchsorted(levels[..., j].ravel(), cell + rng.random(n)) % len(grid) for j in range(size)]
        scales = grid[np.column_stack([cell, *own])] * np.exp(width * rng.uniform(-0.5, 0.5, (n, size + 1)))
        spreads = scales[:, :1] * scales[:, 1:]
        z = (spreads * data + np.sqrt(1 + spreads**2) * rng.normal(size=(n, size))) / (1 + spreads**2)
        return np.c_[np.log(scales), z]

    def means(x):
        return np.exp(x[:, :1] + x[:, 1 : size + 1]) * x[:, size + 1 :]

    def log_density(x):
        logs, z = x[:, : size + 1], x[:, size + 1 :]
        return -np.logaddexp(logs, -logs).sum(axis=1) - (z**2 + (data - means(x)) ** 2).sum(axis=1) / 2

    names = ["log_tau", *(f"log_lambda[{j + 1}]" for j in range(size)), *(f"z[{j + 1}]" for j in range(size))]
    used = [0, 1, 3, 4, size + 1, size + 3, size + 4]
    return Posterior(names, sample, log_density, lambda x: means(x)[:, [0, 2, 3]].sum(axis=1), used)


HIERARCHICAL = {
    "centred intercepts": lambda: intercepts(centred=True),
    "non-centred intercepts": lambda: intercepts(centred=False),
    "varying slopes": varying_slopes,
    "crossed effects": crossed_effects,
    "centred random walk": lambda: random_walk(centred=True),
    "non-centred random walk": lambda: random_walk(centred=False),
    "horseshoe": horseshoe,
}
