"""The indices of any set of inputs, from the runs that a study has. The set plays against all the other inputs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.methods.variance.designs import FirstAndTotalDesign
from apportion.methods.variance.indices import Estimation
from apportion.methods.variance.sampler_check import SamplerBias, check
from apportion.randomness import stream


def set_indices(estimation: Estimation, sets: Mapping[str, Ints]) -> dict[str, Floats]:
    """`first_full` and `total_independent`, each of (3, live outputs, sets)."""
    found = np.stack([_of_set(estimation, columns) for columns in sets.values()], axis=-1)
    return dict(zip(FirstAndTotalDesign.measures, found, strict=True))


def _of_set(estimation: Estimation, columns: Ints) -> Floats:
    error, choice = estimation.assessment, estimation.choice
    problem, names = error.problem, np.array(error.problem.joint.names, object)
    if len(columns) == len(names):
        return np.tile(1 - np.nan_to_num(estimation.indices["unexplained"])[[0, 2, 1]], (2, 1, 1))
    groups = {"set": names[columns].tolist(), "rest": np.delete(names, columns).tolist()}
    settings = replace(
        problem.settings, measures=FirstAndTotalDesign.measures, groups=groups, estimator=None, sets=None
    )
    split = replace(problem, settings=settings)
    bias = SamplerBias.none(2, len(error.heavy))
    if problem.fitted is not None:  # a sampler that suits single inputs may still get this set wrong
        rng = stream(settings.seed, "check")
        bias = check(problem.fitted.data, split.players, choice.folds, error.fit.surrogate, rng, choice.importance)
    found = estimation.regrouped(split, replace(choice, bias=bias, map_bias=bias)).indices
    own = np.array([found[measure] for measure in FirstAndTotalDesign.measures])[:, :, split.players.names.index("set")]
    return _within_singles(own, estimation, columns)


def _within_singles(own: Floats, estimation: Estimation, columns: Ints) -> Floats:
    """Both indices grow with the set. Where redrawn rows were run, single inputs are surer, and bound its limits."""
    singles, owners = estimation.indices, estimation.assessment.problem.players.owners
    if "first_full" not in singles:
        return own
    members = np.bincount(owners[columns], minlength=owners.max() + 1)
    parts = np.array([singles[measure] for measure in FirstAndTotalDesign.measures])
    least = parts[:, :, members == np.bincount(owners)].max(axis=2, initial=0)
    low, high = own[:, 1], own[:, 2]
    if estimation.log.redraw_runs:
        most = 1 - parts[::-1, 1][:, members == 0].max(axis=1, initial=0)
        low, high = np.sort([np.maximum(low, least[:, 1]), np.minimum(high, most)], axis=0)
    return np.stack([np.maximum(own[:, 0], least[:, 0]).clip(low, high), low, high], axis=1)
