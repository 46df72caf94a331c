"""Plain Monte Carlo rows of any inputs, with what an interval needs to know about them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Ints
from apportion.draws.evidence import resample
from apportion.joints import Fitted, Joint
from apportion.joints.stated.simulated import own_draws
from apportion.studies.intake import as_inputs

_CLUSTERS = 200


class PlainRows(NamedTuple):
    """Rows in different `clusters` are independent."""

    rows: pd.DataFrame
    clusters: Ints
    description: str
    notes: tuple[str, ...] = ()
    files: tuple[tuple[str, str], ...] = ()
    effective: float = np.inf


def plain_rows(inputs: Any, count: int, rng: np.random.Generator) -> PlainRows:
    """Real draws are used as they are, wherever a distribution rests on any: by weight, and in their chains' order."""
    given = as_inputs(inputs)
    source = (own_draws(given) or given) if isinstance(given, Joint) else given
    joint = source if isinstance(source, Joint) else Fitted(source, "auto", 0)
    stated = given if isinstance(given, Joint) else joint
    provenance = tuple(dict.fromkeys([*stated.notes, *joint.notes])), tuple(stated.files.items())
    if not isinstance(joint, Fitted):
        return PlainRows(
            joint.sample(count, rng), np.arange(count) * _CLUSTERS // count, joint.description, *provenance
        )
    evidence = joint.evidence
    picks = np.sort(resample(evidence.weights, count, rng))
    clusters = evidence.clusters[evidence.segments[picks]]
    return PlainRows(
        joint.frame(evidence.rows[picks]), clusters, joint.draws.describe(), *provenance, evidence.effective
    )
