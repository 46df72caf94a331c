"""The options of a decision, and their net benefits at each willingness to pay, from a model's outputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.names import Patterns, list_names, match_names
from apportion.report.findings import NUMBERS

PRICE = "willingness_to_pay"  # the column of a result's table
MOST_OPTIONS, MOST_PRICES = 100, 501
_STEPS = 20  # of the curves, from 0 to a lone threshold
_WORDS = {"costs": "cost", "effects": "effect|qaly"}
_WORD = r"(?i:costs?|effects?|qalys?)|[A-Z]?[a-z]+|\d+|."  # so that `costA`, `CostNew` and `c1` each have two
_SEPARATORS = " _.-:[](),"


@dataclass(frozen=True, eq=False)
class Prices:
    """The amounts that one is willing to pay for a unit of effect, increasing, and the one that the report is about.

    Unless the user `listed` the amounts, more may be added.
    """

    amounts: Floats
    threshold: float
    listed: bool

    @classmethod
    def of(cls, willingness_to_pay: Any, threshold: Any) -> "Prices | None":
        if threshold is not None:
            threshold = positive("wtp_threshold", threshold, or_zero=True)
        listed = willingness_to_pay is not None
        if not listed:
            if threshold is None:
                return None
            willingness_to_pay = threshold * np.arange(2 * _STEPS + 1) / _STEPS
        given = np.ravel(np.array(willingness_to_pay, object))
        amounts = np.unique([positive("willingness_to_pay", amount, or_zero=True) for amount in given])
        if not 0 < len(amounts) <= MOST_PRICES:
            raise InputError(f"`willingness_to_pay` takes from 1 to {MOST_PRICES} amounts; got {len(amounts):,}.")
        threshold = float(amounts[len(amounts) // 2]) if threshold is None else threshold
        return cls(np.union1d(amounts[~np.isclose(amounts, threshold, 1e-9, 0)], [threshold]), threshold, listed)


def at_price(values: pd.DataFrame, measure: str, price: float | None) -> pd.DataFrame:
    """One measure's numbers in a result's table, indexed by option, input, set or study."""
    rows = values[values["measure"] == measure]
    rows = rows if price is None else rows[rows[PRICE] == price]
    return rows[NUMBERS].set_axis((rows["output"] + rows["input"]).to_list())


def frontier(costs: Floats, effects: Floats, first: float, last: float) -> list[tuple[float, int]]:
    """The best options in turn, each with the price from which it is best: an incremental cost-effectiveness ratio."""
    found = [(first, int(np.lexsort([effects, first * effects - costs])[-1]))]
    while len(better := np.flatnonzero(effects > effects[best := found[-1][1]])):
        ratios = (costs[better] - costs[best]) / (effects[better] - effects[best])
        if ratios.min() >= last:
            break
        found.append((float(ratios.min()), int(better[ratios.argmin()])))
    return found


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 <= float(value) < np.inf
        or not (value or or_zero)
    ):
        raise InputError(f"`{name}` must be a number {'from 0 up' if or_zero else 'above 0'}; got {value!r}.")
    return float(value)


@dataclass(frozen=True, eq=False)
class Options:
    """Net benefit is linear in the willingness to pay, so two numbers for each option serve for every amount.

    Attributes:
        reading: (outputs, parts, options), which takes a model's outputs to each option's net benefit at the
            threshold and, where there are prices, its effect.
    """

    names: tuple[str, ...]
    prices: Prices | None
    reading: Floats

    @classmethod
    def of(
        cls, outputs: Sequence[str], prices: Prices | None, costs: Patterns | None, effects: Patterns | None
    ) -> "Options":
        unit = np.eye(len(outputs))
        if prices is None:
            _require_net_benefits(outputs)
            names, reading = tuple(outputs), unit[:, None]
        else:
            cost, effect = _by_option(outputs, "costs", costs), _by_option(outputs, "effects", effects)
            if cost.keys() != effect.keys() or set(cost.values()) & set(effect.values()):
                raise InputError(
                    f"The costs {list_names(list(cost.values()))} do not pair with the effects "
                    f"{list_names(list(effect.values()))}. Give each option one of each, named alike, such as "
                    "`cost_new` and `effect_new`, and select them with `costs` and `effects`."
                )
            names = tuple(cost)
            paid, gained = (unit[:, [outputs.index(own[name]) for name in names]] for own in (cost, effect))
            reading = np.stack([prices.threshold * gained - paid, gained], axis=1)
        if len(names) > MOST_OPTIONS:
            raise InputError(f"There are {len(names):,} options, and the limit is {MOST_OPTIONS}. Leave out the worst.")
        return cls(names, prices, reading)

    def with_peaks(self, outputs: Floats) -> "Options":
        """With the prices at which the best option changes, by these mean `outputs`, since the values peak there."""
        if (prices := self.prices) is None or prices.listed:
            return self
        benefits, effects = np.tensordot(outputs, self.reading, 1)
        changes = frontier(prices.threshold * effects - benefits, effects, prices.amounts[0], prices.amounts[-1])
        peaks = [float(f"{start:.3g}") for start, _ in changes[1:]]
        return replace(self, prices=replace(prices, amounts=np.union1d(prices.amounts, peaks)))

    @property
    def pricing(self) -> Floats:
        """(prices, parts), which takes an option's parts to its net benefits."""
        if self.prices is None:
            return np.ones((1, 1))
        return np.column_stack([np.ones_like(self.prices.amounts), self.prices.amounts - self.prices.threshold])


def _named(outputs: Sequence[str], kind: str) -> list[str]:
    return [name for name in outputs if re.search(_WORDS[kind], name, re.IGNORECASE)]


def _require_net_benefits(outputs: Sequence[str]) -> None:
    """To choose the largest of some costs and effects would give a plausible wrong answer."""
    costs, effects = (set(_named(outputs, kind)) for kind in _WORDS)
    if len(costs - effects) == len(effects - costs) > 1:
        raise InputError(
            f"The outputs {list_names(outputs)} look like costs and effects, not net benefits. Give the price of a "
            "unit of effect as `wtp_threshold` (--wtp-threshold) or, if they are options, rename them."
        )


def _by_option(outputs: Sequence[str], kind: str, patterns: Patterns | None) -> dict[str, str]:
    """An option's name is what tells its column from the others of the same kind."""
    columns = _named(outputs, kind) if patterns is None else match_names(outputs, patterns)
    if not columns:
        raise InputError(
            f"With a willingness to pay, each option needs a cost and an effect, but none of {list_names(outputs)} is "
            f"named like {kind}. Select them with `{kind}` or, if the outputs are net benefits, give no price."
        )
    words = [re.findall(_WORD, name) for name in columns]
    start, end = (_marker([own[::step] for own in words], kind) for step in (1, -1))
    labels = ["".join(own[start : len(own) - end]).strip(_SEPARATORS) for own in words]
    labels = [label or "the only option" * (len(columns) == 1) for label in labels]
    return dict(zip(labels if all(labels) and len(set(labels)) == len(labels) else columns, columns, strict=True))


def _marker(names: list[list[str]], kind: str) -> int:
    """How many words all the names begin with, or only those up to the one that says what kind they are."""
    shared = [own[0] for own in takewhile(lambda own: len(set(own)) == 1, zip(*names, strict=False))]
    return next((shared.index(word) + 1 for word in _named(shared, kind)), len(shared))
