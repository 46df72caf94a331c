"""An output's distribution under several assumptions about dependence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Seed
from apportion.draws import Draws, list_names, match_names
from apportion.draws.sample import Sample
from apportion.errors import InputError
from apportion.intervals import Interval
from apportion.joints import Fitted, Joint
from apportion.joints.rules import Constraint
from apportion.methods.dependence import monte_carlo
from apportion.methods.dependence.monte_carlo import DEFAULT_RUNS, multiplicative, table_of
from apportion.models import ModelLike
from apportion.report.findings import NUMBERS
from apportion.results.outcome import MOST_DESCRIBED, Outcome, Section
from apportion.study.intake import as_inputs
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.outputs import Failures
from apportion.study.sampling import Supply
from apportion.wording import listing, significant

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATED, INDEPENDENT = "stated", "independent"
CURVE = np.arange(1, 200) / 2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Outcome):
    """Each output's distribution under each scenario. Print it for a reading in plain words.

    Attributes:
        statistics: the table of `to_frame`.
        distribution: each output's `value` at a grid of percentiles, by scenario.
        scenarios: each one's `description`, its `runs`, and how many of them `failed`.
    """

    KIND: ClassVar[str] = "comparison"
    TITLE: ClassVar[str] = "Assumptions about dependence"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {
        "statistics": ["scenario", "output", "measure", *NUMBERS],
        "distribution": ["scenario", "output", "percentile", "value"],
        "scenarios": ["scenario", "description", "runs", "failed"],
    }

    statistics: pd.DataFrame
    distribution: pd.DataFrame
    scenarios: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """The table: output, scenario, measure, estimate, low, high (95%).

        The measures are `mean`, `sd`, percentiles such as `p2.5`, the `width` from `p2.5` to `p97.5`, and `sd_ratio`
        and `width_ratio` to the stated scenario. Moments are NaN where a few runs carry the variance.
        """
        return self.statistics.copy()

    def plot(self, outputs: str | Sequence[str] | None = None) -> "Figure":
        """For the first few outputs, or those named: the ranges and the distribution functions, by scenario."""
        from apportion.methods.dependence.figures import scenarios

        names = list(self.statistics["output"].unique())
        names = (names if outputs is None else match_names(names, outputs))[:MOST_DESCRIBED]
        return scenarios(names, list(self.scenarios["scenario"]), self.distribution)

    def sections(self) -> list[Section]:
        if self.statistics["output"].nunique() <= MOST_DESCRIBED:
            return [_section(str(name), own) for name, own in self.statistics.groupby("output", sort=False)]
        ratios = self.statistics[self.statistics["measure"] == "width_ratio"].drop(columns="measure")
        ratios = ratios.sort_values("estimate", key=lambda own: -np.abs(np.log(own.clip(1e-300))), kind="stable")
        return [Section("Width of the central 95%, over the stated one", ["The greatest changes come first."], ratios)]

    def facts(self) -> dict[str, str]:
        return {f"Scenario {name}": text for name, text in self.scenarios[["scenario", "description"]].to_numpy()}


def _section(output: str, statistics: pd.DataFrame) -> Section:
    wide = statistics.pivot(index="scenario", columns="measure", values="estimate")
    wide = wide.loc[statistics["scenario"].unique()]
    levels = [measure for measure in statistics["measure"].unique() if measure.startswith("p")]
    labels = {"mean": "Mean", "sd": "SD"} | {level: f"{level[1:]}%" for level in levels}
    table = wide[list(labels)].rename(columns=labels).rename_axis("Scenario").reset_index()
    low, high = (significant(wide[level][STATED]) for level in ("p2.5", "p97.5"))
    sentences = [f"As stated, the central 95% runs from {low} to {high}."]
    ratios = statistics[statistics["measure"] == "width_ratio"].dropna()
    for name, ratio, least, most in ratios[["scenario", *NUMBERS]].to_numpy():
        size = f"{significant(ratio)} times as wide (95% interval {significant(least)} to {significant(most)})"
        change = "wider" if least > 1 else "narrower" if most < 1 else "not clearly different"
        sentences.append(f"In the scenario {name}, that range is {change}: {size}.")
    if heavy := list(wide.index[wide["sd"].isna()]):
        sentences.append(f"No mean or SD is given for {listing(heavy)}: a few runs carry the variance there.")
    return Section(output, sentences, table)


_PERCENTILES = (2.5, 50.0, 97.5)
_BEYOND = 10  # runs, past the furthest percentile
_METHOD = (
    "The model was run on a Monte Carlo sample of each scenario. Means and standard deviations have 95% jackknife "
    "intervals over blocks of the sample, and percentiles have Woodruff's intervals. Scenarios are compared by the "
    "ratio of the widths of their central 95% ranges."
)


@method()
def compare(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike,
    *,
    alternatives: Mapping[str, Any] | None = None,
    percentiles: Sequence[float] = (),
    budget: int | None = None,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Comparison]:
    """Each output's distribution under the stated dependence, under independence, and under any `alternatives`.

    Independence is not a cautious choice: it narrows an output's range as readily as it widens it.

    Args:
        inputs: a joint distribution, or draws.
        model: as in `analyze`.
        alternatives: other distributions, or draws, of the same inputs, by name.
        percentiles: to report besides the 2.5th, 50th and 97.5th.
        budget: the most model runs, shared equally between the scenarios; by default 10,000 for each.
        constraint: as in `analyze`, for every scenario.
        failures: "stop" when the model gives NaN or infinity, or "drop" such runs. Independence visits combinations
            that the stated distribution rules out, so a model may well fail there alone.
        rng: a seed or generator.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    levels = _levels(percentiles)
    scenarios = _scenarios(as_inputs(inputs), {} if alternatives is None else alternatives, loop.seed)
    least = round(100 * _BEYOND / min(levels[0], 100 - levels[-1]))
    budget = loop.allowance(least * len(scenarios), f" for {len(scenarios)} scenarios")
    each = max(DEFAULT_RUNS, least) if budget is None else budget // len(scenarios)
    summaries: dict[str, dict[str, Interval]] = {}
    files: dict[str, str] = {}
    curves, facts, notes = [], [], []
    for name, scenario in scenarios.items():
        supply, failed = Supply(loop, scenario, None, constraint, order=scenarios[STATED].names), loop.failed
        read = len(supply.notes)
        try:
            sample = yield from monte_carlo.simulated(loop, supply, each, loop.stream("scenario", name))
        except InputError as error:
            raise type(error)(f"In the scenario `{name}`: {error}") from error
        outputs, failed, ordered = loop.outputs, loop.failed - failed, np.sort(sample.values, axis=0)
        summaries[name] = _summary(sample, ordered, levels)
        values = monte_carlo.at(ordered, np.repeat(CURVE[:, None] / 100, len(outputs), axis=1)).T.ravel()
        places = {"output": np.repeat(outputs, len(CURVE)), "percentile": np.tile(CURVE, len(outputs))}
        curves.append(pd.DataFrame({**places, "scenario": name, "value": values}))
        facts.append((name, supply.description, len(sample) + failed, failed))
        given = f"In the scenario `{name}`, the results are given that the model succeeds. " * bool(failed)
        notes += [*supply.notes[:read] * (name != INDEPENDENT), *(given + note for note in supply.notes[read:])]
        files |= supply.joint.files
    tables = [
        table_of(outputs, own | _ratios(own, summaries[STATED])).assign(scenario=name)
        for name, own in summaries.items()
    ]
    statistics = pd.concat(tables).sort_values("output", key=lambda own: own.map(outputs.index), kind="stable")
    described = pd.DataFrame(facts, columns=["scenario", "description", "runs", "failed"])
    return Comparison(
        statistics=statistics[["output", "scenario", "measure", "estimate", "low", "high"]].reset_index(drop=True),
        distribution=pd.concat(curves, ignore_index=True),
        scenarios=described,
        notes=tuple(dict.fromkeys(notes)),
        **loop.provenance,
        method=_METHOD,
        files=files,
    )


def _levels(percentiles: Sequence[float]) -> list[float]:
    try:
        levels = np.union1d(np.array(percentiles, float), _PERCENTILES)
    except (TypeError, ValueError) as error:
        raise InputError(f"`percentiles` must be numbers; got {percentiles!r}.") from error
    if not ((levels >= 0.01) & (levels <= 99.99)).all():
        raise InputError(f"`percentiles` must lie from 0.01 to 99.99; got {percentiles!r}.")
    return levels.tolist()


def _scenarios(given: Joint | Draws, alternatives: Mapping[str, Any], seed: int) -> dict[str, Joint | Draws]:
    if not isinstance(alternatives, Mapping):
        raise InputError('`alternatives` names each distribution: give a mapping such as {"weaker": joint}.')
    joint = given if isinstance(given, Joint) else Fitted(given, "auto", seed)
    scenarios: dict[str, Joint | Draws] = {STATED: given, INDEPENDENT: joint.independent()}
    for name, alternative in alternatives.items():
        if str(name) in scenarios:
            raise InputError(f"There is a scenario `{name}` already. Give the alternative another name.")
        scenarios[str(name)] = own = as_inputs(alternative)
        if lone := sorted(set(own.names) ^ set(given.names)):
            raise InputError(f"Only one of `{name}` and `inputs` has {list_names(lone)}. Give both the same inputs.")
    return scenarios


def _summary(sample: Sample, ordered: Floats, levels: Sequence[float]) -> dict[str, Interval]:
    unsure = np.where(monte_carlo.heavy(sample), np.nan, 1)
    moments = {"mean": monte_carlo.mean(sample), "sd": Interval(*np.sqrt(monte_carlo.variance(sample)))}
    summary = {name: Interval(*(part * unsure for part in own)) for name, own in moments.items()}
    summary |= {f"p{level:g}": monte_carlo.quantile(sample, ordered, level / 100) for level in levels}
    low, high = summary["p2.5"], summary["p97.5"]
    reach = np.hypot(low.high - low.low, high.high - high.low) / 2
    return summary | {"width": multiplicative(high.estimate - low.estimate, reach)}


def _ratios(own: Mapping[str, Interval], stated: Mapping[str, Interval]) -> dict[str, Interval]:
    ratios = {}
    for measure in ("sd", "width") if own is not stated else ():
        above, below = own[measure], stated[measure]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = above.estimate / np.where(below.estimate > 0, below.estimate, np.nan)
            reach = np.hypot(np.log(above.high / above.estimate), np.log(below.high / below.estimate))
            ratios[f"{measure}_ratio"] = multiplicative(ratio, ratio * reach)
    return ratios
