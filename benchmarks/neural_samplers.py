"""The default neural samplers against the settings of Wang 2026, on the Ishigami function of a three-input vine."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyvinecopulib as pv
from harness import Figure, seconds
from numpy.typing import NDArray
from problems import Floats, members_of_subsets, shapley_from_costs
from scipy import stats

import apportion as ap

DRAWS, ANCHORS, SEEDS = 10_000, 20_000, range(2)
# E Var(Y | the inputs outside each subset) / Var Y, from 20 million exact draws; good to about 0.003.
COSTS = np.array([0, 0.0972, 0.3860, 0.7197, 0.0258, 0.2772, 0.6167, 1])
PUBLISHED = {"width": 32, "depth": 2, "adapt": False}
SAMPLERS = {
    "RePaint, 2 x 32": ap.Diffusion("repaint", **PUBLISHED),
    "diffusion": ap.Diffusion(),
    "autoregressive": ap.Autoregressive(),
    "Gaussian head": ap.Autoregressive("gaussian"),
    "Gaussian head, 2 x 32": ap.Autoregressive("gaussian", **PUBLISHED),
}


def vine_draws(count: int, seed: int) -> pd.DataFrame:
    """A C-vine on x1: Student's t to x2, Gumbel to x3, and a rotated Clayton between them. Skewed marginals."""
    first, second, third = np.random.default_rng(seed).uniform(1e-9, 1 - 1e-9, (3, count))
    # Given x1, a t pair with one degree of freedom is a t with two, shifted and stretched.
    cauchy = stats.cauchy.ppf(first)
    partner = stats.t.ppf(second, 2, loc=cauchy / 2, scale=np.sqrt((1 - 0.5**2) * (1 + cauchy**2) / 2))
    clayton = pv.Bicop(family=pv.BicopFamily.clayton, parameters=np.array([[2.0]]))
    gumbel = pv.Bicop(family=pv.BicopFamily.gumbel, parameters=np.array([[2.0]]))
    given_first = clayton.hinv1(np.column_stack([1 - second, third]))
    ranks = [first, stats.cauchy.cdf(partner), gumbel.hinv1(np.column_stack([first, given_first]))]
    shapes = [(1, 1), (5, 2), (2, 5)]  # Kumaraswamy
    units = [(1 - (1 - rank) ** (1 / b)) ** (1 / a) for rank, (a, b) in zip(ranks, shapes, strict=True)]
    return pd.DataFrame(2 * np.pi * np.transpose(units) - np.pi, columns=["x1", "x2", "x3"])


def ishigami(x: pd.DataFrame) -> Floats:
    return (np.sin(x.x1) * (1 + x.x3**4 / 10) + 7 * np.sin(x.x2) ** 2).to_numpy()


def indices(costs: Floats) -> Floats:
    """The Shapley effects, `first_full` and `total_independent`."""
    lone = 2 ** np.arange(3)
    return np.concatenate([shapley_from_costs(costs), 1 - costs[7 - lone], costs[lone]])


def redrawn(joint: ap.Joint, anchors: pd.DataFrame, free: NDArray[np.bool_], seed: int) -> pd.DataFrame:
    """One draw for each anchor. A stray one is moved back within range, so that it does not decide the error."""
    noise = np.random.default_rng(seed).standard_normal((1, len(anchors), 1, joint.sampler.noise_size))
    rows = joint.sampler.redraw(anchors.to_numpy()[None], np.argsort(free)[None], np.array([[(~free).sum()]]), noise)
    return joint.frame(rows[0, :, 0, 0].clip(-np.pi, np.pi))


def worst_error(joint: ap.Joint, anchors: pd.DataFrame) -> float:
    """Of the indices that the sampler's conditional draws give at fresh rows, Monte Carlo noise included."""
    own, costs = ishigami(anchors), np.array([0.0] * 7 + [1])
    for subset, members in list(enumerate(members_of_subsets(3)))[1:-1]:
        changes = [own - ishigami(redrawn(joint, anchors, members, seed)) for seed in (1, 2)]
        costs[subset] = np.mean(changes[0] * changes[1]) / own.var()
    return float(np.abs(indices(costs) - indices(COSTS)).max())


def figures() -> Iterator[Figure]:
    anchors, errors, times = vine_draws(ANCHORS, 100), {}, {}
    for name, sampler in SAMPLERS.items():
        joints = [ap.fit(vine_draws(DRAWS, seed), sampler, rng=seed) for seed in SEEDS]
        errors[name] = float(np.mean([worst_error(joint, anchors) for joint in joints]))
        times[name] = seconds(partial(redrawn, joints[0], anchors[:10_000], np.arange(3) > 0, 0), repeats=2)
        yield Figure(f"{name}: worst error", errors[name])
        yield Figure(f"{name}: microseconds a draw", times[name] / 10_000 * 1e6)
    yield Figure("diffusion's error over RePaint's", errors["diffusion"] / errors["RePaint, 2 x 32"], at_most=0.5)
    yield Figure("diffusion's speed over RePaint's", times["RePaint, 2 x 32"] / times["diffusion"], at_least=10)
    for gaussian in ("Gaussian head", "Gaussian head, 2 x 32"):
        yield Figure(f"autoregressive error over {gaussian}", errors["autoregressive"] / errors[gaussian], at_most=0.5)
