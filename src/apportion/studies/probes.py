"""Planning true runs at moved rows, and tallying their outputs."""

import numpy as np

from apportion.arrays import Floats
from apportion.measures.anchors import Pool, Tiles
from apportion.measures.designs import Design, Layout
from apportion.measures.tallies import conditional_variance, moved_rows, weighted
from apportion.studies.assessment import Assessment
from apportion.studies.ledger import Probe
from apportion.studies.problem import Problem
from apportion.studies.sampler_choice import Choice


def residual_probe(
    design: Design, count: int, assessment: Assessment, choice: Choice, rng: np.random.Generator
) -> Probe:
    """Moves from held-out rows, whose own outputs are known."""
    noise_shape = (2 if choice.folds else 1, choice.whole.noise_size)
    tiles = assessment.held_out.tiles(design, count, noise_shape, rng, shared=False)
    return _probe(design, tiles, assessment, choice)


def classic_probe(
    design: Design, count: int, inner: int, assessment: Assessment, choice: Choice, rng: np.random.Generator
) -> Probe:
    """Moves from anchors that are run too: real draws, or plain Monte Carlo rows of a stated distribution."""
    problem, columns = assessment.problem, choice.whole.noise_size
    anchors = problem.source.anchors(choice.whole, rng)
    if isinstance(anchors, Pool):
        tiles = anchors.tiles(design, count, (inner - 1, columns), rng, shared=False)
    else:
        noise = rng.standard_normal((anchors.replicates, design.orders, count, inner, columns))
        tiles = Tiles(
            design.layout(anchors.replicates, rng), choice.whole.generate(noise[..., 0, :]), noise[..., 1:, :]
        )
    return _probe(design, tiles, assessment, choice)


def _probe(design: Design, tiles: Tiles, assessment: Assessment, choice: Choice) -> Probe:
    moved = moved_rows(design, choice.folds or [choice.whole], tiles)
    rows = np.concatenate([tiles.anchors[..., None, :], moved.reshape(*moved.shape[:3], -1, moved.shape[-1])], axis=3)
    wanted, outputs = assessment.problem.admits(rows), np.full((*rows.shape[:-1], len(assessment.fit.live)), np.nan)
    wanted[..., 0] = tiles.values is None
    if tiles.values is not None:
        outputs[..., 0, :] = tiles.values
    return Probe(design.measures[0], tiles.layout.sequences, np.array(tiles.layout.cuts), rows, wanted, outputs)


def probe_tally(probe: Probe, design: Design, values: Floats, problem: Problem) -> Floats:
    """The tally of `values`, which has a row for each row of the probe."""
    at_moves = values[..., 1:, :].reshape(*values.shape[:3], -1, design.moves, values.shape[-1])
    costs = conditional_variance(values[..., 0, :], at_moves, exact=not problem.learned)
    pieces = [slice(start, start + 64) for start in range(0, costs.shape[1], 64)]  # the weights are dense
    return np.sum(
        [weighted(design, Layout(probe.sequences[:, p], probe.cuts[:, p]), costs[:, p]) for p in pieces], axis=0
    )
