"""Everything that a study found, as plain tables."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """What every report is made from. Where inputs are grouped, an `input` is a group.

    Attributes:
        indices: output, input, measure, estimate, low, high. Withheld estimates are still in here.
        overall: input, measure, estimate, low, high, over the outputs with status "ok", weighted by their variances.
        outputs: output, status ("ok", "undefined" or "withheld"), reason, mean, sd, sampler_error, surrogate_error.
        directions: rank correlation of each output (rows) with each input (columns); NaN for a group of several.
        correlations: rank correlation between the inputs; for groups, the strongest between their members.
        notes: sentences on what was read, dropped, fitted and left out.
        sampler: the distribution that conditional draws came from, in words.
        runs: rows passed to the model.
        failed_runs: how many of them gave no number.
        given_success: whether failed runs were dropped, so that the indices hold given that the model succeeds.
        seed: the `rng` that repeats these numbers.
        threshold: an input is influential when any of its variance indices exceeds this.
        versions: of apportion and the libraries that computed the numbers.
    """

    indices: pd.DataFrame
    overall: pd.DataFrame
    outputs: pd.DataFrame
    directions: pd.DataFrame
    correlations: pd.DataFrame
    notes: tuple[str, ...]
    sampler: str
    runs: int
    failed_runs: int
    given_success: bool
    seed: int
    threshold: float
    versions: Mapping[str, str]
