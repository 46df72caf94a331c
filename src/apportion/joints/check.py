"""What a joint distribution implies, checked against its statement, against rules of plausibility, and against data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, final

import numpy as np
import pandas as pd
from scipy.special import betaincinv, kolmogi

from apportion.arrays import Bools, Floats, Seed
from apportion.draws import Draws, as_draws
from apportion.draws.draws import Categories, coded
from apportion.draws.sample import Sample, mid_ranks, resample
from apportion.errors import InputError
from apportion.joints.rules import Constraint, satisfies
from apportion.joints.stated.families import Empirical
from apportion.joints.stated.marginals import Marginal
from apportion.names import list_names
from apportion.randomness import as_seed, repeatable, stream

TAIL = 0.05
TAILS = ("lower_tail", "upper_tail")
_PAIR_MEASURES = ("latent", "pearson", "spearman", "kendall", *TAILS, "tail_limit")
_ROWS, _MOST_VALUES = 100_000, 5_000_000  # a correlation to within 0.003, in at most 40 MB
_FALSE_ALARMS = 0.001  # the chance of calling any marginal changed when none is
LEAST_ROWS, MOST_ROWS, MOST_INPUTS = 10, 5_000, 50  # of observed data
_REPEATS = 399  # with the observed sample they make 400, so that levels of 1%, 2.5% and 4% are exact
_TAIL_LEVEL, _OTHER_LEVEL = 0.01, 0.04  # 5% in all; counts in tails are skewed, and would hide the rest
_OPPOSED = -0.02  # a rank correlation that sampling noise cannot make negative
_SHOWN = 20


class Distribution(Protocol):
    """What a check asks of a `Joint`."""

    names: tuple[str, ...]

    @property
    def description(self) -> str: ...
    @property
    def categories(self) -> Categories: ...
    @property
    def discrete(self) -> tuple[str, ...]: ...
    @property
    def dependent(self) -> tuple[str, ...]: ...
    def sample(self, n: int, rng: Seed = None) -> pd.DataFrame: ...
    def known_marginals(self, *, before_constraints: bool = False) -> dict[str, Marginal]: ...
    def known_dependence(self, measure: str) -> Floats: ...


def associations(rows: Floats, opposed: Bools) -> dict[str, Floats]:
    """A matrix for each measure of dependence, in which NaN marks a constant column.

    `opposed` marks the pairs in which one input's upper tail meets the other's lower.
    `lower_tail` is the chance that the second input is in its extreme 5%, given that the first is in its lowest 5%.
    `bend_in_first` is the correlation of the second's rank with the first's squared centred rank: it sees a U shape.
    """
    ranks = np.column_stack([mid_ranks(column, np.ones(len(rows))) for column in rows.T]) - 0.5
    low, high = (ranks < TAIL - 0.5).astype(float), (ranks > 0.5 - TAIL).astype(float)
    bends = _correlations(np.square(ranks), ranks)
    return {
        "pearson": _correlations(rows, rows),
        "spearman": _correlations(ranks, ranks),
        "lower_tail": np.where(opposed, _cosines(low, high), _cosines(low, low)),
        "upper_tail": np.where(opposed, _cosines(high, low), _cosines(high, high)),
        "bend_in_first": bends,
        "bend_in_second": bends.T,
    }


def kendall(rows: Floats) -> Floats:
    """Tau-b from pairs of neighbouring rows, which must be independent."""
    signs = np.sign(np.concatenate([rows[lag:] - rows[:-lag] for lag in (1, 2, 3)]))
    return _cosines(signs, signs)


def _correlations(left: Floats, right: Floats) -> Floats:
    left, right = left - left[0], right - right[0]  # so that a constant becomes exactly 0
    return _cosines(left - left.mean(axis=0), right - right.mean(axis=0))


def _cosines(left: Floats, right: Floats) -> Floats:
    lengths = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0))
    return left.T @ right / np.where(lengths > 0, lengths, np.nan)


def against_observed(
    joint: Distribution, observed: Any, stated: Mapping[str, Floats], opposed: Bools, rng: np.random.Generator
) -> tuple[pd.DataFrame, int]:
    """A row for each pair and measure that `stated` defines, and how many observations were used.

    Samples of the same size from `joint` show how far chance moves each measure. The greatest standardised departure
    in each of them sets the limits, so that a correct distribution is contradicted anywhere about 1 time in 20.
    """
    names, rows = _independent_rows(joint, observed, rng)
    columns = np.array([joint.names.index(name) for name in names])
    within, (a, b) = np.ix_(columns, columns), np.triu_indices(len(names), 1)
    expected = {measure: matrix[within][a, b] for measure, matrix in stated.items()}

    def measured(values: Floats) -> Floats:
        found = associations(values, opposed[within])
        return np.concatenate([found[measure][a, b] for measure in expected])

    def simulated() -> Floats:
        return coded(joint.sample(len(rows), rng), names, {n: own for n, own in joint.categories.items() if n in names})

    pairs = {"first": np.array(names)[a], "second": np.array(names)[b]}
    table = pd.concat([pd.DataFrame({**pairs, "measure": m, "stated": own}) for m, own in expected.items()])
    table["observed"] = measured(rows)
    defined = table[["stated", "observed"]].notna().all(axis=1).to_numpy()
    table = table[defined].copy()
    seen, tails = table["observed"].to_numpy(), table["measure"].isin(TAILS).to_numpy()
    # A resample in which a column happens to be constant shows no association.
    again = np.nan_to_num([measured(rows[rng.integers(len(rows), size=len(rows))])[defined] for _ in range(_REPEATS)])
    limits = np.quantile(again, [0.025, 0.975], axis=0, method="weibull")
    limits[:, tails] = share_interval(seen[tails] * TAIL * len(rows), TAIL * len(rows))
    null = np.nan_to_num([measured(simulated())[defined] for _ in range(_REPEATS)])
    every = np.vstack([seen, null])
    departures = np.abs(every - every.mean(axis=0)) / np.maximum(every.std(axis=0), 1e-9)
    agrees = np.ones(len(seen), bool)
    for family, level in ((tails, _TAIL_LEVEL), (~tails, _OTHER_LEVEL)):
        greatest = departures[1:, family].max(axis=1, initial=0)
        agrees[family] = departures[0, family] <= np.quantile(greatest, 1 - level, method="weibull") + 1e-3
    table = table.assign(low=limits[0], high=limits[1], agrees=agrees)
    return table.sort_index(kind="stable", ignore_index=True), len(rows)


def share_interval(count: Floats, trials: float) -> Floats:
    """Clopper and Pearson's 95% interval: (2, counts)."""
    rest = trials - count
    low = np.where(count > 0, betaincinv(count.clip(1e-9), rest + 1, 0.025), 0.0)
    return np.array([low, np.where(rest > 1e-9, betaincinv(count + 1, rest.clip(1e-9), 0.975), 1.0)])


def _independent_rows(joint: Distribution, observed: Any, rng: np.random.Generator) -> tuple[list[str], Floats]:
    """A table's complete rows are taken as independent. Draws are thinned to as many as they are worth."""
    draws: Draws | None = None if isinstance(observed, pd.DataFrame) else as_draws(observed)
    frame = observed.rename(columns=str) if draws is None else draws.to_frame()
    names = [name for name in joint.names if name in frame]
    if not 2 <= len(names) <= MOST_INPUTS:
        raise InputError(
            f"`observed` needs columns for 2 to {MOST_INPUTS} of the inputs, and has {len(names)}. "
            f"The inputs are {list_names(joint.names, 20)}."
        )
    try:
        rows = coded(frame[names].dropna(), names, {n: own for n, own in joint.categories.items() if n in names})
    except (TypeError, ValueError) as error:
        raise InputError(f"`observed` does not fit the inputs: {error}") from error
    if not np.isfinite(rows).all():
        raise InputError("`observed` holds an infinite value. Remove it, or mark it missing with NaN.")
    count = int(min(len(rows), MOST_ROWS, np.inf if draws is None else draws.diagnostics.ess))
    if count < LEAST_ROWS:
        raise InputError(f"`observed` needs at least {LEAST_ROWS} complete, independent rows, and has {count}.")
    weights = np.ones(len(rows)) if draws is None or draws.weights is None else draws.weights
    return names, rows[resample(weights, count, rng)]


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


def check(
    joint: Distribution,
    data: Sample | None,
    observed: Any,
    plausible: Constraint | Mapping[str, Constraint] | None,
    rng: Seed,
) -> Check:
    """`data` is what `joint` was learned from, if it was."""
    seed, count = as_seed(rng), min(_ROWS, _MOST_VALUES // len(joint.names))
    with repeatable():
        frame = joint.sample(count, stream(seed, "check"))
        rows, implausible = coded(frame, joint.names, joint.categories), _implausible(frame, plausible)
        stated = joint.known_marginals(before_constraints=True)
        measures, opposed = _dependence(joint, rows, stated)
        compared, observations = pd.DataFrame({"agrees": np.zeros(0, bool)}), 0
        if observed is not None:
            visible = {name: own for name, own in measures.items() if name not in ("latent", "kendall", "tail_limit")}
            compared, observations = against_observed(joint, observed, visible, opposed, stream(seed, "observed"))
    linked, names = np.isin(joint.names, joint.dependent), np.array(joint.names)
    a, b = np.nonzero(np.triu(np.outer(linked, linked), 1))
    pairs = pd.DataFrame({"first": names[a], "second": names[b]} | {m: measures[m][a, b] for m in _PAIR_MEASURES})
    pairs = pairs.dropna(subset="spearman", ignore_index=True)
    marginals = _marginals(joint, rows, stated, data)
    return Check(marginals, pairs, implausible, compared, joint.description, count, observations)


def _dependence(joint: Distribution, rows: Floats, stated: Mapping[str, Marginal]) -> tuple[dict[str, Floats], Bools]:
    """Exact where the statement allows, and otherwise from `rows`."""
    exact = {m: joint.known_dependence(m) for m in ("latent", "pearson", "spearman", "kendall", "tail_limit")}
    taus = kendall(rows)
    opposed = np.where(np.isnan(exact["spearman"]), taus, exact["spearman"]) < _OPPOSED
    measures = associations(rows, opposed) | {"kendall": taus}
    measures |= {m: np.where(np.isnan(own), measures.get(m, np.nan), own) for m, own in exact.items()}
    unordered = np.array([n in joint.categories and not getattr(stated.get(n), "ordered", False) for n in joint.names])
    endless = np.array([name in stated and np.isinf(stated[name].moments[1]) for name in joint.names])
    tied = np.isin(joint.names, joint.discrete)
    for measure, matrix in measures.items():
        undefined = unordered | (endless & (measure == "pearson")) | (tied & ("tail" in measure))
        matrix[undefined] = matrix[:, undefined] = np.nan
    return measures, opposed


def _marginals(joint: Distribution, rows: Floats, stated: Mapping[str, Marginal], data: Sample | None) -> pd.DataFrame:
    noise = 1 / len(rows)
    if data is not None:
        noise += 1 / data.effective
        stated = {name: Empirical(data.rows[:, j], weights=data.weights) for j, name in enumerate(joint.names)}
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
