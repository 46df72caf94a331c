"""What a joint distribution implies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, final

import numpy as np
import pandas as pd
from scipy.special import kolmogi

from apportion.arrays import Bools, Floats, Seed
from apportion.draws.draws import coded
from apportion.joints.checks.association import TAILS, associations, kendall
from apportion.joints.checks.observed import against_observed, share_interval
from apportion.joints.joint import Joint
from apportion.joints.learned.fitted import Fitted
from apportion.joints.rules import Constraint, satisfies
from apportion.joints.stated.families import Empirical
from apportion.joints.stated.known import known_dependence, known_marginals
from apportion.joints.stated.marginals import Marginal
from apportion.names import list_names
from apportion.randomness import as_seed, repeatable, stream

_ROWS, _MOST_VALUES = 100_000, 5_000_000
_FALSE_ALARMS = 0.001
_PAIR_MEASURES = ("latent", "pearson", "spearman", "kendall", *TAILS, "tail_limit")
_SHOWN = 20


@final
@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """What `joint.check()` found. Print it for a summary.

    Attributes:
        marginals: by input, its support from `low` to `high`; the `mean`, `sd`, `min` and `max` of the sample; the
            greatest `distance` between the sample's distribution function and the stated one (for a learned joint,
            that of its draws); and whether it is `kept`. What needs a stated marginal is missing where there is none.
        pairs: for inputs that depend on others, the `latent`, `pearson`, `spearman` and `kendall` correlations;
            `lower_tail` and `upper_tail`, the chance that `second` is in its extreme 5% when `first` is in its lowest
            or highest 5%; and `tail_limit`, that chance ever further out. Missing where undefined or unknown.
        implausible: by rule, the `share` of rows that break it, with its 95% interval from `low` to `high`.
        observed: by pair and measure, the `stated` and `observed` values, the latter's 95% interval, and whether it
            `agrees`, allowing for the number of comparisons.
        description: of the distribution.
        rows: the size of the sample.
        observations: how many observed rows were used.
    """

    marginals: pd.DataFrame
    pairs: pd.DataFrame
    implausible: pd.DataFrame
    observed: pd.DataFrame
    description: str
    rows: int
    observations: int

    @property
    def ok(self) -> bool:
        """Whether the marginals are kept, no row breaks a rule, and the observations agree."""
        return bool(
            self.marginals["kept"].all() and self.observed["agrees"].all() and not self.implausible["share"].any()
        )

    def __repr__(self) -> str:
        moved = list(self.marginals.index[~self.marginals["kept"].fillna(True)])
        verdict = f"changed for {list_names(moved)}" if moved else "kept"
        verdict = verdict if self.marginals["kept"].notna().any() else "none was stated"
        parts = [f"A check of {self.description}, on {self.rows:,} rows.", f"Marginals: {verdict}."]
        parts[-1] += _text(self.marginals.reset_index(), "{:.4g}")
        strongest = self.pairs.sort_values("spearman", key=lambda own: -own.abs(), kind="stable")
        parts.append(f"Dependence:{_text(strongest)}" if len(strongest) else "The inputs are independent.")
        if len(self.implausible):
            parts.append(f"Rows that break a rule:{_text(self.implausible.reset_index(), '{:.3%}')}")
        if self.observations:
            differing = self.observed[~self.observed["agrees"]]
            shown = differing if len(differing) else self.observed[self.observed["measure"] == "spearman"]
            finding = "contradict this dependence" if len(differing) else "show no departure from this dependence"
            parts.append(f"The {self.observations:,} observed rows {finding}:{_text(shown.drop(columns='agrees'))}")
        return "\n\n".join(parts)


def check(joint: Joint, observed: Any, plausible: Constraint | Mapping[str, Constraint] | None, rng: Seed) -> Check:
    seed, count = as_seed(rng), min(_ROWS, _MOST_VALUES // len(joint.names))
    with repeatable():
        frame = joint.sample(count, stream(seed, "check"))
        rows, implausible = coded(frame, joint.names, joint.categories), _implausible(frame, plausible)
        stated = known_marginals(joint, before_constraints=True)
        measures, opposed = _dependence(joint, rows, stated)
        compared, observations = pd.DataFrame({"agrees": np.zeros(0, bool)}), 0
        if observed is not None:
            visible = {name: own for name, own in measures.items() if name not in ("latent", "kendall", "tail_limit")}
            compared, observations = against_observed(joint, observed, visible, opposed, stream(seed, "observed"))
    linked, names = np.isin(joint.names, joint.dependent), np.array(joint.names)
    a, b = np.nonzero(np.triu(np.outer(linked, linked), 1))
    pairs = pd.DataFrame({"first": names[a], "second": names[b]} | {m: measures[m][a, b] for m in _PAIR_MEASURES})
    pairs = pairs.dropna(subset="spearman", ignore_index=True)
    return Check(_marginals(joint, rows, stated), pairs, implausible, compared, joint.description, count, observations)


def _dependence(joint: Joint, rows: Floats, stated: Mapping[str, Marginal]) -> tuple[dict[str, Floats], Bools]:
    """Exact where the statement allows, and otherwise from `rows`."""
    exact = {m: known_dependence(joint, m) for m in ("latent", "pearson", "spearman", "kendall", "tail_limit")}
    taus = kendall(rows)
    opposed = np.where(np.isnan(exact["spearman"]), taus, exact["spearman"]) < -0.02
    measures = associations(rows, opposed) | {"kendall": taus}
    measures |= {m: np.where(np.isnan(own), measures.get(m, np.nan), own) for m, own in exact.items()}
    unordered = np.array([n in joint.categories and not getattr(stated.get(n), "ordered", False) for n in joint.names])
    endless = np.array([name in stated and np.isinf(stated[name].moments[1]) for name in joint.names])
    tied = np.isin(joint.names, joint.discrete)
    for measure, matrix in measures.items():
        undefined = unordered | (endless & (measure == "pearson")) | (tied & ("tail" in measure))
        matrix[undefined] = matrix[:, undefined] = np.nan
    return measures, opposed


def _marginals(joint: Joint, rows: Floats, stated: Mapping[str, Marginal]) -> pd.DataFrame:
    noise = 1 / len(rows)
    if isinstance(joint, Fitted):
        draws, noise = joint.draws, noise + 1 / joint.evidence.effective
        stated = {name: Empirical(draws.values[:, j], weights=draws.weights) for j, name in enumerate(joint.names)}
    entries = {}
    for name, column in zip(joint.names, rows.T, strict=True):
        low, high = stated[name].support if name in stated else (np.nan, np.nan)
        numbers = [low, high, column.mean(), np.std(column - column[0]), column.min(), column.max()]
        distance = _distance(column, stated[name]) if name in stated else np.nan
        entries[name] = [*([np.nan] * len(numbers) if name in joint.categories else numbers), distance]
    table = pd.DataFrame.from_dict(entries, "index", columns=["low", "high", "mean", "sd", "min", "max", "distance"])
    kept = table["distance"] <= kolmogi(_FALSE_ALARMS / len(table)) * np.sqrt(noise)
    return table.assign(kept=kept.astype("boolean").mask(table["distance"].isna())).rename_axis("input")


def _distance(column: Floats, marginal: Marginal) -> float:
    if marginal.support[0] == marginal.support[1]:
        return float(1 - np.isclose(column, marginal.support[0], rtol=1e-9, atol=1e-100).mean())
    levels, counts = np.unique(column, return_counts=True)
    return float(np.abs(np.cumsum(counts) / len(column) - marginal.cdf(levels)).max())


def _implausible(rows: pd.DataFrame, plausible: Constraint | Mapping[str, Constraint] | None) -> pd.DataFrame:
    rules = {} if plausible is None else plausible if isinstance(plausible, Mapping) else {"plausible": plausible}
    broken = np.array([(~satisfies(rule, rows.copy(), f"The rule `{name}`")).sum() for name, rule in rules.items()])
    low, high = share_interval(broken, len(rows))
    return pd.DataFrame({"share": broken / len(rows), "low": low, "high": high}, pd.Index(list(rules), name="rule"))


def _text(table: pd.DataFrame, style: str = "{:z.3f}") -> str:
    shown = table.head(_SHOWN).dropna(axis=1, how="all")
    rest = f"\n... and {len(table) - _SHOWN:,} more" * (len(table) > _SHOWN)
    return f"\n{shown.to_string(index=False, float_format=style.format, na_rep='-')}{rest}" if len(table) else ""
