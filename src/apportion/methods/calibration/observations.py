"""A user's observations: their likelihoods, the checks on them, and the model's outputs that they match."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from apportion.arrays import Floats
from apportion.errors import InputError
from apportion.models.ode import Ode
from apportion.models.ode.system import label, series
from apportion.names import list_names, quote, suggestion

MOST_OBSERVATIONS = 5_000

_Function = Callable[[Floats, Floats, Floats], Floats]  # of the observed value, the prediction and the noise


class Family(NamedTuple):
    """`noise` says what the family's second parameter is, if it has one. Tails include the value itself."""

    noise: str | None
    counts: bool
    positive: bool
    log_density: _Function
    log_below: _Function
    log_above: _Function
    sample: Callable[[np.random.Generator, Floats, Floats], Floats]


def _normal(value: Floats, mean: Floats, sd: Floats) -> Floats:
    return -(((value - mean) / sd) ** 2) / 2 - np.log(sd) - np.log(2 * np.pi) / 2


def _negative_binomial(count: Floats, mean: Floats, size: Floats) -> Floats:
    ways = -special.betaln(count + 1, size) - np.log(count + size)
    return ways - size * np.log1p(mean / size) + special.xlogy(count, mean / (mean + size))


FAMILIES = {
    "normal": Family(
        "the standard deviation",
        counts=False,
        positive=False,
        log_density=_normal,
        log_below=lambda value, mean, sd: special.log_ndtr((value - mean) / sd),
        log_above=lambda value, mean, sd: special.log_ndtr((mean - value) / sd),
        sample=lambda rng, mean, sd: rng.normal(mean, sd),
    ),
    "lognormal": Family(
        "the standard deviation of the logarithm",
        counts=False,
        positive=True,
        log_density=lambda value, median, sd: _normal(np.log(value), np.log(median), sd) - np.log(value),
        log_below=lambda value, median, sd: special.log_ndtr(np.log(value / median) / sd),
        log_above=lambda value, median, sd: special.log_ndtr(np.log(median / value) / sd),
        sample=lambda rng, median, sd: median * np.exp(rng.normal(0, sd)),
    ),
    "poisson": Family(
        None,
        counts=True,
        positive=True,
        log_density=lambda count, mean, _: special.xlogy(count, mean) - mean - special.gammaln(count + 1),
        log_below=lambda count, mean, _: np.log(special.gammaincc(count + 1, mean)),
        log_above=lambda count, mean, _: np.log(special.gammainc(count, mean)),
        sample=lambda rng, mean, _: rng.poisson(mean).astype(float),
    ),
    "negative_binomial": Family(
        "the dispersion k, in variance = mean + mean^2 / k",
        counts=True,
        positive=True,
        log_density=_negative_binomial,
        log_below=lambda count, mean, size: np.log(special.betainc(size, count + 1, size / (size + mean))),
        log_above=lambda count, mean, size: np.log(special.betainc(count, size, mean / (size + mean))),
        sample=lambda rng, mean, size: rng.poisson(rng.gamma(size, mean / size)).astype(float),
    ),
}


@dataclass(frozen=True, eq=False)
class Observed:
    """The observations of one output. Those past the `floor` or the `ceiling` are held at it."""

    name: str
    values: Floats
    times: Floats | None
    likelihood: str
    noise: str | float
    floor: float
    ceiling: float
    missing: int

    @property
    def family(self) -> Family:
        return FAMILIES[self.likelihood]

    def columns(self, outputs: Sequence[str]) -> list[str]:
        """The model's column for each observation."""
        if self.times is None:
            if self.name in outputs:
                return [self.name] * len(self.values)
            own = [column for column in outputs if column.startswith(f"{self.name}[")]
            if len(own) == len(self.values) and not self.missing:
                return own
            if own:
                raise InputError(
                    f"The model gives {len(own):,} values of {quote(self.name)}, and {len(self.values):,} were "
                    "observed. Give one for each, or a Series indexed by time."
                )
            raise InputError(f"The model has no output {quote(self.name)}. {suggestion(outputs, self.name, 'outputs')}")
        wanted = [label(self.name, time) for time in self.times]
        if absent := sorted(set(wanted) - set(outputs), key=wanted.index):
            raise InputError(
                f"{quote(self.name)} was observed as {list_names(absent, 3)}, which the model does not return. "
                f"A Series is read by time; give other values as a list. The outputs are {list_names(outputs)}."
            )
        return wanted

    def noise_in(self, rows: pd.DataFrame) -> Floats:
        return (rows[self.noise].to_numpy() if isinstance(self.noise, str) else np.full(len(rows), self.noise))[:, None]

    def log_likelihood(self, predicted: Floats, noise: Floats) -> Floats:
        """For each row of `predicted`, which is (runs, observations)."""
        family, total = self.family, np.zeros(len(predicted))
        below, above = self.values <= self.floor, self.values >= self.ceiling
        for part, term in ((below, family.log_below), (above, family.log_above), (~below & ~above, family.log_density)):
            if part.any():
                total += term(self.values[part], predicted[:, part], noise).sum(axis=1)
        return total


def read_observations(observed: Any, **settings: Any) -> tuple[Observed, ...]:
    """Each of the settings `likelihood`, `noise`, `floor` and `ceiling` is one value, or a dict by output."""
    if not isinstance(observed, Mapping | pd.DataFrame) or not len(observed):
        raise InputError('`observed` must be a dict by output, as in `{"cases": pd.Series(counts, index=days)}`.')
    names = list(observed)
    for setting, value in settings.items():
        if isinstance(value, Mapping) and (unknown := [str(name) for name in value if name not in names]):
            hint = suggestion(list(map(str, names)), unknown[0], "observed outputs")
            raise InputError(f"`{setting}` names {list_names(unknown)}, which is not observed. {hint}")
    parts = tuple(
        _observed(
            str(name), observed[name], **{k: v.get(name) if isinstance(v, Mapping) else v for k, v in settings.items()}
        )
        for name in names
    )
    if (count := sum(len(part.values) for part in parts)) > MOST_OBSERVATIONS:
        raise InputError(f"{count:,} observations are too many: the limit is {MOST_OBSERVATIONS:,}. Pool or thin them.")
    return parts


def _observed(name: str, given: Any, likelihood: Any, noise: Any, floor: Any, ceiling: Any) -> Observed:
    subject = f"The observations of {quote(name)}"
    if not isinstance(likelihood, str) or likelihood not in FAMILIES:
        raise InputError(f"{subject} need a `likelihood`, one of {list_names(list(FAMILIES))}; got {likelihood!r}.")
    family = FAMILIES[likelihood]
    if family.noise is None and noise is not None:
        raise InputError(
            f"{subject} are Poisson, which has no `noise`; got {noise!r}. Use `negative_binomial` for one."
        )
    if family.noise is not None and not (
        isinstance(noise, str) or (isinstance(noise, Real) and 0 < float(noise) < np.inf)
    ):
        raise InputError(f"{subject} need `noise`, {family.noise}: a prior's name or a positive number; got {noise!r}.")
    given = pd.Series(given) if isinstance(given, Mapping) else given
    if isinstance(given, pd.Series) and not pd.api.types.is_numeric_dtype(given.index):
        raise InputError(f"{subject} must be indexed by numbers, in the model's unit of time.")
    try:
        values = np.atleast_1d(np.asarray(given, float))
        low, high = -np.inf if floor is None else float(floor), np.inf if ceiling is None else float(ceiling)
    except (TypeError, ValueError) as error:
        raise InputError(f"{subject}, and their `floor` and `ceiling`, must be numbers: {error}.") from error
    if not low < high:
        raise InputError(f"{subject} need a `floor` below their `ceiling`; got {floor!r} and {ceiling!r}.")
    present = ~np.isnan(values)
    if values.ndim != 1 or not present.any():
        raise InputError(f"{subject} must be a number, a list of numbers, or a Series indexed by time.")
    values = values[present].clip(low, high)
    unfit, demand = ~np.isfinite(values), "finite numbers"
    if family.counts:
        unfit, demand = unfit | (values < 0) | (values != values.round()), "whole numbers from 0 up"
    elif family.positive:
        unfit, demand = unfit | (values <= 0), "positive numbers, or a `floor` for those below detection"
    if unfit.any():
        raise InputError(f"{subject} include {values[unfit][0]:g}, and a {likelihood} likelihood needs {demand}.")
    times = given.index.to_numpy(float)[present] if isinstance(given, pd.Series) else None
    return Observed(name, values, times, likelihood, noise or 1.0, low, high, int((~present).sum()))


def at_observed_times(model: Ode, observations: Sequence[Observed]) -> Ode:
    """The model with only the observed outputs. A state can be observed too."""
    system, outputs = model.system, {}
    for part in observations:
        output = system.outputs.get(part.name)
        if output is None and part.name not in system.initial:
            hint = suggestion([*system.outputs, *system.initial], part.name, "outputs and states")
            raise InputError(f"The model has no output or state {quote(part.name)}. {hint}")
        if part.times is None:
            if output is None:
                raise InputError(
                    f"The state {quote(part.name)} needs times: give its observations as a Series by time."
                )
            outputs[part.name] = output
        elif output is None or output.kind == "series":
            system.require_within(part.times.tolist(), f"An observation of {quote(part.name)}")
            times = list({label("", time): time for time in part.times}.values())
            outputs[part.name] = series(part.name if output is None else output.quantity, times)
        else:
            raise InputError(f"{quote(part.name)} is one number a run, so it has no times. Give a number or a list.")
    last = max(max(output.times, default=system.span[1]) for output in outputs.values())
    # Nothing after the last observation matters, so the solver need not go there.
    planned = [*system.breaks, *(time for dose in system.doses for time in dose.at), system.span[0]]
    span = (system.span[0], last) if last > max(planned) else system.span
    return model.replace(outputs=outputs, span=span)
