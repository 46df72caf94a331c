"""The outer draws."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.draws import as_draws
from apportion.draws.evidence import resample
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
    joint = population if isinstance(population, Joint) else Fitted(as_draws(population), "auto", 0)
    provenance = joint.notes, tuple(joint.files.items())
    if not isinstance(joint, Fitted):
        return Populations(
            joint.sample(count, rng), np.arange(count) * _CLUSTERS // count, joint.description, *provenance
        )
    evidence = joint.evidence
    picks = np.sort(resample(evidence.weights, count, rng))
    clusters = evidence.clusters[evidence.segments[picks]]
    return Populations(
        joint.frame(evidence.rows[picks]), clusters, joint.draws.describe(), *provenance, evidence.effective
    )
