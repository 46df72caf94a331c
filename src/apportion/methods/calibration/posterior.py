"""Priors, a model and observations together: the density that a calibration samples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.errors import FailedRunsError, InputError
from apportion.joints import Joint
from apportion.methods.calibration.observations import Observed, at_observed_times
from apportion.models.model import Model, as_model
from apportion.models.ode import Ode
from apportion.names import list_names, quote, suggestion

MOST_PARAMETERS = 50
_ROUNDING = 1e-6  # a solver may leave a prediction this far below 0, as a share of the largest observation
_ROWS_AT_ONCE = 8_192  # so that a whole population is one call
_ROWS_A_STEP, _LEAST_SHARED = 128, 8  # one step of the chains is shared among workers, in batches no smaller than this

Run = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Posterior:
    prior: Joint
    model: Model
    observations: tuple[Observed, ...]

    @classmethod
    def of(cls, priors: Any, model: Any, observations: tuple[Observed, ...]) -> "Posterior":
        prior, model = _as_prior(priors), as_model(model)
        noises = [part.noise for part in observations if isinstance(part.noise, str)]
        if unknown := [name for name in noises if name not in prior.names]:
            raise InputError(
                f"The noise {quote(unknown[0])} has no prior. {suggestion(prior.names, unknown[0], 'priors')}"
            )
        if isinstance(model.f, Ode):
            needed = model.f.system.parameters
            if spare := [name for name in prior.names if name not in (*needed, *noises)]:
                hint = suggestion(needed, spare[0], "parameters")
                raise InputError(
                    f"The prior for {quote(spare[0])} is for no parameter of the model, nor a `noise`. {hint}"
                )
            if lacking := [name for name in needed if name not in prior.names]:
                raise InputError(
                    f"There is no prior for {list_names(lacking)}. Give one, or a value in the model's `fixed`."
                )
            model = replace(model, f=at_observed_times(model.f, observations))
        if model.takes != "row" and model.batch_size is None:
            alone = model.workers == 1 and model.executor is None
            shared = max(_LEAST_SHARED, _ROWS_A_STEP // model.workers)
            model = replace(model, batch_size=_ROWS_AT_ONCE if alone else shared)
        return cls(prior, model, observations)

    def predictions(self, run: Run, rows: pd.DataFrame) -> list[Floats]:
        """For each observed output, (rows, observations)."""
        outputs = run(rows)
        values, names = outputs.to_numpy(), outputs.columns.tolist()
        places = {name: place for place, name in enumerate(names)}
        parts = []
        for part in self.observations:
            predicted = values[:, [places[column] for column in part.columns(names)]]
            if part.family.positive:
                predicted[(predicted < 0) & (predicted > -_ROUNDING * part.values.max())] = 0
            parts.append(predicted)
        return parts

    def log_likelihood(self, run: Run, rows: Floats) -> Floats:
        """NaN where the model failed. A row outside the prior is not run."""
        inside = self.prior.supports(rows) & np.isfinite(rows).all(axis=1)
        result = np.full(len(rows), -np.inf)
        if inside.any():
            frame = self.prior.frame(rows[inside])
            total, failed = np.zeros(len(frame)), np.zeros(len(frame), bool)
            for part, predicted in zip(self.observations, self.predictions(run, frame), strict=True):
                failed |= ~np.isfinite(predicted).all(axis=1) | _impossible(part, predicted)
                with np.errstate(all="ignore"):
                    total += part.log_likelihood(predicted, part.noise_in(frame))
            result[inside] = np.where(failed, np.nan, np.where(np.isfinite(total), total, -np.inf))
        return result

    def log_density(self, rows: pd.DataFrame) -> Floats:
        """The unnormalised log posterior at each row. It runs the model."""
        if missing := [name for name in self.prior.names if name not in rows]:
            raise InputError(f"The posterior density needs every parameter, and the rows lack {list_names(missing)}.")
        values = rows[list(self.prior.names)].to_numpy(float)
        with self.model.running(progress=False) as run, np.errstate(all="ignore"):
            total = self.log_likelihood(run, values) + np.asarray(_log_prior(self.prior, values))
        return np.where(np.isfinite(total), total, -np.inf)

    def require_compatible(self, run: Run, rows: pd.DataFrame) -> None:
        """Refuse priors, given as `rows` drawn from them, that the likelihood cannot take."""
        marginals = getattr(self.prior, "marginals", {})
        for part in self.observations:
            name = part.noise
            if isinstance(name, str) and (marginals[name].support[0] < 0 if marginals else rows[name].min() <= 0):
                raise InputError(
                    f"The prior for {quote(name)} allows negative values, but it is the noise of {quote(part.name)}: "
                    f"{part.family.noise}. Use a positive one, such as `scipy.stats.halfnorm(scale=...)`."
                )
        if run(rows).isna().all(axis=None):
            raise FailedRunsError(f"The model failed on all of {len(rows):,} draws from the priors. Check their units.")
        for part, predicted in zip(self.observations, self.predictions(run, rows), strict=True):
            if (negative := _impossible(part, predicted)).any():
                raise InputError(
                    f"The priors give a negative {quote(part.name)} in {negative.sum():,} of {len(rows):,} draws, "
                    f"which a {part.likelihood} likelihood cannot take. {_blame(rows, negative)}"
                )


def _impossible(part: Observed, predicted: Floats) -> Bools:
    return np.logical_and((predicted < 0).any(axis=1), part.family.positive)


def _blame(rows: pd.DataFrame, negative: Bools) -> str:
    if negative.all():
        return "Check the model's sign, or use a normal likelihood."
    shifts = rows.rank(pct=True)[negative].mean() - 0.5
    name = str(shifts.abs().idxmax())
    return f"That happens where {quote(name)} is {'low' if shifts[name] < 0 else 'high'}: narrow its prior."


def _as_prior(priors: Any) -> Joint:
    from apportion.joints.stated.copula import Copula

    if not isinstance(priors, Mapping | Joint):
        raise InputError("`priors` must be a dict of SciPy distributions by name, or a joint such as `ap.LogNormal`.")
    prior = priors if isinstance(priors, Joint) else Copula(priors)
    if len(prior.names) > MOST_PARAMETERS:
        raise InputError(
            f"{len(prior.names):,} parameters are too many to calibrate: the limit is {MOST_PARAMETERS}. "
            "Use a gradient-based sampler such as Stan's or NumPyro's, and pass its draws to `analyze`."
        )
    if prior.discrete:
        raise InputError(
            f"The prior for {quote(prior.discrete[0])} is discrete or constant. "
            "Use a continuous one, or fix the value in the model."
        )
    if _log_prior(prior, prior.sample(2, rng=0).to_numpy(float)) is None:
        raise InputError(f"`priors` must have a density, and {prior.description} has none. Use `ap.Copula`.")
    return prior


def _log_prior(prior: Joint, rows: Floats) -> Floats | None:
    if prior.dependent or not hasattr(prior, "marginals"):
        return prior.sampler.log_density(rows)
    pairs = zip(prior.marginals.values(), rows.T, strict=True)
    return np.sum([marginal.log_slope(x) - marginal.forward(x) ** 2 / 2 for marginal, x in pairs], axis=0)
