"""The result of `value_of_information`, and its reading in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pandas as pd

from apportion.errors import InputError, require_choice
from apportion.methods.decisions.options import PRICE, at_price, frontier
from apportion.names import count_of
from apportion.report.findings import NUMBERS
from apportion.report.sections import Exhibit, Outline, Row, Section, Table
from apportion.results.outcome import Outcome
from apportion.wording import agree, inert, listing, percent, percent_bound, percent_range, significant

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FigureKind = Literal["summary", "values", "acceptability", "curves"]

VALUES = ["evpi", "evppi", "evsi"]
_OF_OPTIONS = ["net_benefit", "incremental_net_benefit", "acceptability"]
_MOST_ROWS = 15
_LITTLE = 0.01  # of the EVPI
_CAPTIONS: Mapping[FigureKind, tuple[str, str]] = {
    "summary": ("", ""),
    "values": ("What to learn", "The value of each input, set and study, with its 95% interval."),
    "acceptability": (
        "Acceptability curves",
        "The chance that each option is the best. The frontier follows the option with the highest expected net "
        "benefit, which need not be the likeliest to be best.",
    ),
    "curves": (
        "Value against willingness to pay",
        "The bands are 95% intervals. Values peak where the best option changes.",
    ),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ValueOfInformation(Outcome):
    """The best option, the chance that it is wrong, and what learning is worth. Print it for a reading in plain words.

    Attributes:
        values: the table of `to_frame`, for one decision.
        wtp_threshold: the willingness to pay that the report is about; None for outputs that were net benefits.
        people: the number of decisions in the population, discounted, if one was given.
        sets: the inputs in each set.
    """

    KIND: ClassVar[str] = "decision"
    TITLE: ClassVar[str] = "What is worth learning before the decision?"
    COLUMNS: ClassVar[Mapping[str, Sequence[str]]] = {"values": ["output", "input", "measure", *NUMBERS]}

    values: pd.DataFrame
    wtp_threshold: float | None
    people: float | None
    sets: Mapping[str, tuple[str, ...]]

    def to_frame(self) -> pd.DataFrame:
        """The table: output (the option), input (or set, or study), measure, estimate, low, high (95%).

        With costs and effects it has every `willingness_to_pay`. With a population, `evpi`, `evppi` and `evsi` also
        have a `population_estimate`, `population_low` and `population_high`.
        """
        if self.people is None:
            return self.values.copy()
        scaled = self.values[NUMBERS].where(self.values["measure"].isin(VALUES)) * self.people
        return self.values.join(scaled.add_prefix("population_"))

    @property
    def best(self) -> str:
        """The option with the highest expected net benefit, at the threshold."""
        return str(self.rows("incremental_net_benefit")["estimate"].idxmax())

    def at(self, willingness_to_pay: float) -> "ValueOfInformation":
        """The same result, with its report about another of the amounts along its curves."""
        if self.wtp_threshold is None:
            raise InputError("This result is of net benefits, so it has no willingness to pay.")
        amounts = self.values[PRICE].unique()
        nearest = float(amounts[np.abs(amounts - willingness_to_pay).argmin()])
        if not np.isclose(nearest, willingness_to_pay, 1e-9, 0):
            raise InputError(f"There are no values at {willingness_to_pay!r}. The nearest amount is {nearest:.12g}.")
        return replace(self, wtp_threshold=nearest)

    def rows(self, measure: str) -> pd.DataFrame:
        """One measure's estimate, low and high at the threshold, indexed by option, input, set or study."""
        return at_price(self.values, measure, self.wtp_threshold)

    @property
    def _has_curves(self) -> bool:
        return self.wtp_threshold is not None and self.values[PRICE].nunique() > 1

    def plot(self, kind: FigureKind = "summary", *, top: int = 12) -> "Figure":
        """A Matplotlib figure, made without pyplot.

        Args:
            kind: the "values" of the inputs, sets and studies at the threshold; the options' "acceptability" curves
                and frontier; the "curves" of the values against willingness to pay; or a "summary" of all three.
            top: the most inputs and sets, and the most studies, to name. Curves are drawn for at most five.
        """
        from apportion.methods.decisions import figures

        require_choice("kind", kind, FigureKind)
        if kind == "curves" and not self._has_curves:
            raise InputError("Curves need costs and effects, and more than one `willingness_to_pay`.")
        return figures.draw(self.values, self.wtp_threshold, self.sets, kind, top)

    def exhibits(self) -> Iterator[Exhibit]:
        for kind, (title, caption) in _CAPTIONS.items():
            if kind == "summary" or self._has_curves:
                yield Exhibit(title, caption, partial(self.plot, kind))

    def facts(self) -> dict[str, str]:
        return {f"Set {name}": ", ".join(members) for name, members in self.sets.items()}

    def outline(self, withheld: bool = False) -> Outline:
        units = "those of the net benefit" if self.wtp_threshold is None else "those of the costs"
        return replace(super().outline(), key=[f"Brackets hold 95% intervals. The values' units are {units}."])

    def sections(self) -> list[Section]:
        price = "" if self.wtp_threshold is None else f", at a willingness to pay of {self.wtp_threshold:,.12g}"
        sections = [Section(f"The decision{price}", list(self._on_options()), self._options_table())]
        if self.rows("evpi")["estimate"].item() > 0:
            sections.append(Section("What to learn next", list(self._on_inputs()), self._values_table("evppi")))
            if len(self.rows("evsi")):
                sections.append(Section("Proposed studies", list(self._on_studies()), self._values_table("evsi")))
        if self._has_curves and len(self.rows("net_benefit")) > 1:
            sections.append(Section("Other amounts of willingness to pay", list(self._on_prices())))
        return sections

    def _options_table(self) -> Table:
        plain = {} if self.wtp_threshold is None else {"Cost": "cost", "Effect": "effect"}
        levels = {
            label: self.rows(measure)["estimate"] for label, measure in (plain | {"Net benefit": "net_benefit"}).items()
        }
        increments, chances = self.rows("incremental_net_benefit"), self.rows("acceptability")["estimate"]
        rows = []
        for name in increments["estimate"].sort_values(ascending=False, kind="stable").index[:_MOST_ROWS]:
            ((estimate, low, high),) = _texts(increments.loc[[name]], increments.loc[name].abs().to_numpy().max())
            behind = ("", "") if name == self.best else (estimate, f"[{low}, {high}]")
            cells = [
                *((significant(own[name], 4), "") for own in levels.values()),
                behind,
                (_chance(chances[name]), ""),
            ]
            rows.append(Row(inert(name), False, cells))
        hidden = len(increments) - len(rows)
        labels = [*levels, "Against the best", "P(best)"]
        return Table("Option", labels, rows, count_of(hidden, "worse option") * bool(hidden))

    def _on_options(self) -> Iterator[str]:
        best, others = self.best, self.rows("incremental_net_benefit").drop(self.best)
        if others.empty:
            yield "There is only one option, so no information could change the choice, and it is worth nothing."
            yield "If that output is a gain over doing nothing, add an output of zeros for doing nothing."
            return
        wrong, evpi = self.rows("chance_wrong").iloc[0], self.rows("evpi").iloc[0]
        yield f"The best option on present knowledge is {best}: it has the highest expected net benefit."
        if tied := list(others.index[others["high"] >= 0]):
            yield f"The mean of {listing(tied)} cannot be told from its own, so that choice may be a tie."
        if not evpi["estimate"] and not wrong["estimate"]:
            limit = f" (at most {significant(evpi['high'], 2)})" * bool(evpi["high"])
            yield f"No other option beat it anywhere that was sampled, so further information is worth nothing{limit}."
            return
        chance, limits = _chance(wrong["estimate"]), percent_range(wrong["low"], wrong["high"])
        yield f"The chance that another option is better is {chance}{f' ({limits})' * (limits != chance)}."
        chances = self.rows("acceptability")
        if chances["low"].max() > chances["high"][best]:
            yield f"The option most often best is {chances['estimate'].idxmax()}, but it loses more when it loses."
        yield f"Perfect information (the EVPI) is worth {self._spoken(evpi)}. No research can be worth more."

    def _values_table(self, measure: str) -> Table | None:
        """Every set and study, and the inputs that are worth a line."""
        values, evpi = self._ranked(measure), self.rows("evpi")["estimate"].item()
        inputs = values.drop(list(self.sets)) if measure == "evppi" else values[:0]
        rest = inputs[(np.arange(len(inputs)) >= _MOST_ROWS) | (inputs["estimate"] < _LITTLE * evpi)]
        kept, rows = values.drop(rest.index), []
        for name, (estimate, low, high) in zip(kept.index, _texts(kept, evpi), strict=True):
            value = kept["estimate"][name]
            whole = [] if self.people is None else [(_large(value * self.people), "")]
            label = f"{name} (set)" if measure == "evppi" and name in self.sets else name
            rows.append(Row(inert(label), False, [(estimate, f"[{low}, {high}]"), (percent(value / evpi), ""), *whole]))
        most = f"{'each ' * (len(rest) > 1)}worth at most {percent_bound(max(rest['high'], default=0) / evpi)}"
        remainder = f"{count_of(len(rest), 'other input')}, {most} of the EVPI" * bool(len(rest))
        labels = [measure.upper(), "Of the EVPI", *["Population"] * (self.people is not None)]
        return Table("Learning" if measure == "evppi" else "Study", labels, rows, remainder) if rows else None

    def _on_inputs(self) -> Iterator[str]:
        values, evpi = self._ranked("evppi"), self.rows("evpi")["estimate"].item()
        singles, sets = values.drop(list(self.sets)), values[values.index.isin(list(self.sets))]
        if singles["low"].max() > 0 and singles["estimate"].iloc[0] > _LITTLE * evpi:
            yield from self._leader("input most worth learning", singles)
        elif singles["high"].max() < 5 * _LITTLE * evpi:
            yield "No input alone is likely to change the choice. Name `sets` of them that could be learned together."
        else:
            yield "No input's value can be told from 0. More runs, or more draws, would resolve them."
        if len(sets) and sets["low"].max() > 0:
            yield from self._leader("most valuable set", sets)
        yield "Learning an input includes what it tells about others, and values do not add up: a set has its own."

    def _on_studies(self) -> Iterator[str]:
        studies = self._ranked("evsi")
        if studies["low"].max() > 0:
            yield from self._leader("most valuable study", studies)
        else:
            yield "No study's value can be told from 0."
        whole = "" if self.people is not None else ", times the number of decisions that it informs,"
        yield f"A study pays only if its value{whole} exceeds its cost."

    def _leader(self, title: str, ranked: pd.DataFrame) -> Iterator[str]:
        yield f"The {title} is {ranked.index[0]}, worth {self._spoken(ranked.iloc[0])}."
        if close := list(ranked.index[1:][ranked["high"].iloc[1:] >= ranked["estimate"].iloc[0]]):
            yield f"The {agree(close, 'value', 'values')} of {listing(close)} may be as high."

    def _on_prices(self) -> Iterator[str]:
        def curves(measure: str, label: str) -> pd.DataFrame:
            return self.values[self.values["measure"] == measure].pivot(index=PRICE, columns=label, values="estimate")

        benefits = curves("net_benefit", "output")
        yield _on_frontier(self.rows("cost")["estimate"], self.rows("effect")["estimate"], *benefits.index[[0, -1]])
        evpi = curves("evpi", "input")[""]
        if evpi.max() > 0:
            yield f"Among the amounts tried, the EVPI is highest at {evpi.idxmax():,.12g}: {_large(evpi.max())}."
            singles = curves("evppi", "input").drop(columns=list(self.sets))
            leaders = singles[singles.max(axis=1) > 10 * _LITTLE * evpi.max()].idxmax(axis=1)
            if leaders.nunique() > 1:
                places = {name: singles[name][leaders.index[leaders == name]].idxmax() for name in leaders.unique()}
                where = [f"{name} at {amount:,.12g}" for name, amount in places.items()]
                yield f"The input most worth learning changes with the amount: it is {listing(where)}."

    def _ranked(self, measure: str) -> pd.DataFrame:
        return self.rows(measure).sort_values("estimate", ascending=False, kind="stable")

    def _spoken(self, value: "pd.Series[float]") -> str:
        ((estimate, low, high),) = _texts(value.to_frame().T, value["estimate"])
        whole = "" if self.people is None else f", or {_large(value['estimate'] * self.people)} for the population"
        return f"{estimate} ({low} to {high}) for each decision{whole}"

    def _fault(self) -> str | None:
        if fault := super()._fault():
            return fault
        if self.wtp_threshold is not None and PRICE not in self.values:
            return "`values` lacks a column"
        measures = [*_OF_OPTIONS, *["cost", "effect"] * (self.wtp_threshold is not None)]
        options = [list(self.rows(measure).index) for measure in measures]
        whole = all(len(self.rows(measure)) == 1 for measure in ("evpi", "chance_wrong"))
        if not whole or not options[0] or any(own != options[0] for own in options):
            return "`values` lacks a row"
        labels = self.values.drop(columns=NUMBERS)
        if labels.duplicated().any() or not set(self.sets) < set(self.rows("evppi").index):
            return "`values` repeats a row, or lacks a set"
        return None if np.isfinite(self.values[NUMBERS].to_numpy(float)).all() else "`values` lacks a number"


def _on_frontier(costs: "pd.Series[float]", effects: "pd.Series[float]", first: float, last: float) -> str:
    """Which option is best where."""
    starts, best = zip(*frontier(costs.to_numpy(), effects.to_numpy(), first, last), strict=True)
    *earlier, final = costs.index[list(best)]
    if not earlier:
        return f"The best option is {final} throughout, from {first:,.12g} to {last:,.12g}."
    steps = [f"{name} up to {_large(end)}" for name, end in zip(earlier, starts[1:], strict=True)]
    return f"The best option is {', '.join(steps)}, and then {final}."


def _chance(chance: float) -> str:
    return "over 99%" if 0.995 <= chance < 1 else "under 0.1%" if 0 < chance < 0.0005 else percent(chance)


def _large(value: float) -> str:
    for size, word in ((1e9, "billion"), (1e6, "million")):
        if size <= abs(value) < 1e12:
            return f"{significant(value / size)} {word}"
    return significant(value)


def _texts(values: pd.DataFrame, scale: float) -> list[list[str]]:
    """Each row's numbers, to three digits of `scale`, or one more where intervals would otherwise vanish."""
    if not 1e-4 <= scale < 1e7:
        return [[_large(number) for number in row] for row in values.to_numpy()]
    narrow = (values["high"] - values["low"]).max() < _LITTLE * scale
    places = max(2 + int(narrow) - int(np.floor(np.log10(scale))), 0)
    return [[f"{number:z,.{places}f}" for number in row] for row in values.to_numpy()]
