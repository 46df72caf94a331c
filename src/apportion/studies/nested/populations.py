"""The outer draws."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.draws import as_draws
from apportion.draws.categories import labelled
from apportion.draws.evidence import Evidence, resample
from apportion.joints import Fitted, Joint

_CLUSTERS = 200


class Populations(NamedTuple):
    """Rows of population values. Rows in different `clusters` are independent."""

    rows: pd.DataFrame
    clusters: Ints
    description: str
    notes: tuple[str, ...] = ()
    files: tuple[tuple[str, str], ...] = ()
    effective: float = np.inf


def draw_populations(population: Any, count: int, rng: np.random.Generator) -> Populations:
    """Real draws are used as they are, in proportion to their weights, and stay in the order of their chains."""
    if isinstance(population, Joint) and not isinstance(population, Fitted):
        return Populations(population.sample(count, rng), np.arange(count) * _CLUSTERS // count, population.description)
    draws = population.draws if isinstance(population, Fitted) else as_draws(population)
    evidence = Evidence.of(draws)
    picks = np.sort(resample(evidence.weights, count, rng))
    notes = [*draws.notes, *draws.diagnostics.notes]
    if len(set(evidence.clusters)) < len(evidence.clusters):
        notes.append("Because the chains disagree, the intervals come from the differences between whole chains.")
    return Populations(
        labelled(evidence.rows[picks], draws.names, draws.categories),
        evidence.clusters[evidence.segments[picks]],
        draws.describe(),
        tuple(notes),
        tuple(draws.files.items()),
        evidence.effective,
    )
