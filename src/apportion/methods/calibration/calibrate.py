"""`calibrate`: priors, a model and observations in; posterior draws and their predictions out."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Seed
from apportion.errors import as_whole
from apportion.joints import Joint
from apportion.methods.calibration.mcmc import CHAINS, LEAST_BUDGET, sample
from apportion.methods.calibration.observations import Observed, read_observations
from apportion.methods.calibration.posterior import Posterior
from apportion.methods.calibration.result import Calibration, as_chains, shortfall
from apportion.models import Model
from apportion.models.ode import Ode
from apportion.models.progress import Progress
from apportion.names import count_of, quote
from apportion.randomness import as_seed, repeatable, stream
from apportion.report.findings import library_versions

T = TypeVar("T")
ByOutput: TypeAlias = T | Mapping[str, T] | None

_FIRST_LOOK = 1_024  # draws from the priors, to catch a mistake before sampling
_PREDICTIONS = 4_000  # posterior draws behind each predictive interval, 100 in either tail
_LEAST_DRAWS, _MOST_DRAWS = 8_000, 200_000  # with fewer, 32 chains are too short for R-hat to pass
_METHOD = (
    "In each of two independent runs, adaptive tempered sequential Monte Carlo moved a population from the priors to "
    "the posterior. From there, {chains} Metropolis-Hastings chains in all took independent and Crank-Nicolson "
    "proposals from their run's Gaussian mixture. The mixtures were refitted between rounds, "
    "and only the last round, of {steps:,} steps, was kept. R-hat and the effective sample size follow Vehtari and "
    "others (2021)."
)


def calibrate(
    priors: Mapping[str, Any] | Joint,
    model: Callable[..., Any] | Model,
    observed: Mapping[str, Any] | pd.DataFrame,
    *,
    likelihood: str | Mapping[str, str],
    noise: ByOutput[str | float] = None,
    floor: ByOutput[float] = None,
    ceiling: ByOutput[float] = None,
    draws: int = 8_000,
    budget: int = 10_000_000,
    rng: Seed = None,
    progress: bool | None = None,
) -> Calibration:
    """Draws from the posterior, prior(x) times the likelihood of the observations given model(x).

    Chains run until every R-hat is below 1.01 and every effective sample size is 1,000 or more. No gradient is needed,
    but 100,000 model runs or more are. The result is an `inputs` for any study. Observations are taken as independent.

    Args:
        priors: A SciPy distribution for each parameter, noise parameters included, or a stated joint distribution.
        model: From `ap.ode`, or any model that a study takes.
        observed: By output: a Series indexed by time, or a number or a list. NaN is left out. For an ODE model the
            name may be a state's, and the times any within its span. Other models return columns `name[t=time]`.
        likelihood: "normal", "lognormal", "poisson" or "negative_binomial". The prediction is the median of a
            lognormal, and the mean of the others. This and the next three are one value, or a dict by output.
        noise: A prior's name, or a number: the standard deviation, that of the logarithm, or the negative
            binomial's k in variance = mean + mean^2 / k.
        floor: An observation at or below it only says that the value was at most this.
        ceiling: An observation at or above it only says that the value was at least this.
        draws: How many to keep, from 8,000 to 200,000. More help a study of many tightly linked parameters.
        budget: The most model runs.
        rng: The seed.
        progress: Forces the progress display on or off.
    """
    budget = as_whole("budget", budget, least=LEAST_BUDGET)
    draws = as_whole("draws", draws, least=_LEAST_DRAWS, most=_MOST_DRAWS)
    observations = read_observations(observed, likelihood=likelihood, noise=noise, floor=floor, ceiling=ceiling)
    posterior = Posterior.of(priors, model, observations)
    seed = as_seed(posterior.model.seed if rng is None else rng)
    prior, runs, failed = posterior.prior, 0, 0

    with posterior.model.running(False, budget, seed) as runner, closing(Progress(progress)) as display, repeatable():

        def run(rows: pd.DataFrame) -> pd.DataFrame:
            nonlocal runs, failed
            outputs = runner(rows)
            runs, failed = runs + len(rows), failed + int(np.isnan(outputs.to_numpy()).any(axis=1).sum())
            return outputs

        def draws_at(scores: Floats) -> pd.DataFrame:
            return prior.frame(prior.sampler.generate(scores))

        posterior.require_compatible(run, prior.sample(_FIRST_LOOK, stream(seed, "first look")))
        found = sample(
            lambda scores: posterior.log_likelihood(run, prior.sampler.generate(scores)),
            prior.sampler.noise_size,
            -(-draws // CHAINS),
            lambda scores: shortfall(as_chains(draws_at(scores), CHAINS).diagnostics.table),
            lambda: budget - _PREDICTIONS - runs,
            display.status,
            stream(seed, "chains"),
        )
        samples = draws_at(found.scores)
        some = samples.iloc[:: len(samples) // _PREDICTIONS]
        predictions = zip(observations, posterior.predictions(run, some), strict=True)

    replicates = stream(seed, "predictive")
    tables = [_predictive(part, predicted, part.noise_in(some), replicates) for part, predicted in predictions]
    result = Calibration(
        samples=samples,
        chains=CHAINS,
        predictive=pd.concat(tables, ignore_index=True),
        failure_rate=found.failure_rate,
        notes=tuple(map(_note, observations)),
        runs=runs,
        failed_runs=failed,
        seed=seed,
        versions=library_versions("jax") if isinstance(posterior.model.f, Ode) else library_versions(),
        method=_METHOD.format(chains=CHAINS, steps=found.steps),
    )
    vars(result)["posterior"] = posterior  # It holds the model, so it is no saved field.
    return result


def _predictive(part: Observed, predicted: Floats, noise: Floats, rng: np.random.Generator) -> pd.DataFrame:
    repeated = part.family.sample(rng, predicted, np.broadcast_to(noise, predicted.shape))
    fitted, fitted_low, fitted_high = np.quantile(predicted, [0.5, 0.025, 0.975], axis=0)
    low, high = np.quantile(repeated, [0.025, 0.975], axis=0, method="inverted_cdf")
    return pd.DataFrame(
        {
            "output": part.name,
            "likelihood": part.likelihood,
            "time": np.nan if part.times is None else part.times,
            "observed": part.values,
            "censored": np.select([part.values <= part.floor, part.values >= part.ceiling], ["below", "above"], "no"),
            "fitted": fitted,
            "fitted_low": fitted_low,
            "fitted_high": fitted_high,
            "low": low,
            "high": high,
        }
    )


def _note(part: Observed) -> str:
    censored = int(((part.values <= part.floor) | (part.values >= part.ceiling)).sum())
    details = [count_of(len(part.values), "observation"), part.likelihood.replace("_", " ")]
    details += [f"{count:,} {kind}" for count, kind in ((censored, "censored"), (part.missing, "missing")) if count]
    return f"{quote(part.name)}: {', '.join(details)}."
