"""What a calibration returns."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, final

import numpy as np
import pandas as pd

from apportion.draws import Draws
from apportion.errors import InputError
from apportion.joints.rules import LogDensity
from apportion.names import count_of, quote
from apportion.results.folder import OUT_OF_DATE, has_mark, in_the_way
from apportion.results.outcome import Exhibit, Outcome, Section
from apportion.results.result_json import FILE_NAME
from apportion.storage import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RHAT_LIMIT = 1.01  # as Vehtari and others (2021) advise
LEAST_ESS = 1_000  # more than their 400, since a study learns a joint distribution from the draws
MOST_FAILING = 0.01  # of the points near the draws; past this the posterior is visibly cut off
_POOR_FIT = 0.01  # the chance of so many observations outside their range, below which the fit is called poor
_PREDICTIVE = ["output", "likelihood", "time", "observed", "censored"]
_PREDICTIVE += ["fitted", "fitted_low", "fitted_high", "low", "high"]


def as_chains(samples: pd.DataFrame, chains: int) -> Draws:
    return Draws(tuple(samples.columns), samples.to_numpy(float), np.arange(chains).repeat(len(samples) // chains))


def shortfall(diagnostics: pd.DataFrame) -> float:
    """About how many times longer the chains need to be."""
    rhat, ess = diagnostics["rhat"].fillna(np.inf).max(), diagnostics["ess"].fillna(1).min()
    return float(max((rhat - 1) / (RHAT_LIMIT - 1), LEAST_ESS / ess))


@final
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Outcome):
    """A posterior. Pass it as the `inputs` of any study.

    Attributes:
        samples: The draws, one chain after another.
        chains: How many chains there are.
        predictive: For each observation, the model's median prediction with its 95% credible interval (`fitted`,
            `fitted_low`, `fitted_high`), and the 95% range of a new observation (`low`, `high`).
        failure_rate: The share of trial points near the draws at which the model failed.
    """

    KIND = "calibration"
    TITLE = "Calibration"

    samples: pd.DataFrame
    chains: int
    predictive: pd.DataFrame
    failure_rate: float

    @property
    def log_density(self) -> LogDensity | None:
        """The unnormalised log posterior of a DataFrame's rows, which runs the model. None once saved and loaded."""
        return getattr(vars(self).get("posterior"), "log_density", None)

    @cached_property
    def draws(self) -> Draws:
        """The draws with their chains, converged or not."""
        return as_chains(self.samples, self.chains)

    @property
    def converged(self) -> bool:
        """Whether every R-hat is below 1.01, and every effective sample size is 1,000 or more."""
        return shortfall(self.draws.diagnostics.table) < 1

    def as_inputs(self) -> tuple[Draws, LogDensity | None]:
        """The draws and their log density.

        Raises:
            InputError: if the chains have not converged, or the model fails where the posterior lies.
        """
        if problems := self._problems():
            raise InputError(f"This calibration cannot be analysed. {' '.join(problems)}")
        return self.draws, self.log_density

    def to_frame(self) -> pd.DataFrame:
        """For each parameter: its median, its equal-tailed 95% credible interval, mean, sd, R-hat and bulk ESS."""
        table = self.samples.quantile([0.5, 0.025, 0.975]).T.set_axis(["median", "low", "high"], axis=1)
        table = table.assign(mean=self.samples.mean(), sd=self.samples.std())
        return table.join(self.draws.diagnostics.table[["rhat", "ess"]]).rename_axis("parameter").reset_index()

    def plot(self) -> "Figure":
        """The observations against the posterior predictive distribution."""
        from apportion.methods.calibration.figures import predictive_figure

        return predictive_figure(self.predictive, self._status)

    def save(self, folder: str | PathLike[str], withheld: bool = False) -> None:
        """Write the report, and draws.csv. Draws that a study would refuse are written only with `withheld=True`."""
        path = Path(folder) / "draws.csv"
        earlier = (Path(folder, place, FILE_NAME) for place in (".", OUT_OF_DATE))
        if path.exists() and not (has_mark(path, "chain,") and any(has_mark(e, f'"{self.KIND}"') for e in earlier)):
            raise in_the_way(path)
        super().save(folder, withheld)
        if withheld or not self._problems():
            write_atomically(path, self.to_csv().encode())
        else:
            path.unlink(missing_ok=True)

    def to_csv(self) -> str:
        """The draws with their chain numbers, as `read_draws` reads them."""
        chains = pd.Index(self.draws.chains + 1, name="chain")
        return self.samples.set_axis(chains).to_csv(float_format="%.8g", lineterminator="\n")

    def exhibits(self) -> list[Exhibit]:
        return [
            Exhibit("Posterior predictive check", "The observations, and what the fitted model expects.", self.plot)
        ]

    def sections(self) -> list[Section]:
        table = self.to_frame()
        agreement = (
            f"The {self.chains} chains have converged: R-hat is at most {table['rhat'].max():.3f}, and the "
            f"{len(self.samples):,} draws are worth at least {table['ess'].min():,.0f} independent ones."
        )
        shown = table.drop(columns=["mean", "sd"]).assign(ess=table["ess"].fillna(0).round().astype(int))
        sentences = [*(self._problems() or [agreement]), "Brackets hold 95% credible intervals."]
        fits = [_fit(str(name), rows) for name, rows in self.predictive.groupby("output", sort=False)]
        return [Section("Posterior", sentences, shown, self._status), Section("Fit", fits)]

    @property
    def _status(self) -> str:
        return "not converged" if not self.converged else "model fails" if self._problems() else "ok"

    def _problems(self) -> list[str]:
        problems, table = [], self.draws.diagnostics.table.fillna({"rhat": np.inf, "ess": 1})
        if not self.converged:
            rhat, ess = table["rhat"], table["ess"]
            problems.append(
                f"The chains have not converged: R-hat is {rhat.max():.3f} for {quote(str(rhat.idxmax()))} (it must be "
                f"below {RHAT_LIMIT}), and the effective sample size is {ess.min():,.0f} for "
                f"{quote(str(ess.idxmin()))} (it must reach {LEAST_ESS:,}). Raise `budget`, or narrow the priors."
            )
        if self.failure_rate > MOST_FAILING:
            problems.append(
                f"The model failed at {self.failure_rate:.0%} of points near the draws, so the posterior is cut off "
                "where it fails. Repair the model, or keep the priors out of that region."
            )
        return problems

    def _fault(self) -> str | None:
        if self.chains < 1 or self.samples.empty or len(self.samples) % self.chains:
            return "its draws do not fill its chains"
        if not all(map(pd.api.types.is_float_dtype, self.samples.dtypes)):
            return "its draws are not numbers"
        return None if list(self.predictive.columns) == _PREDICTIVE else "its predictions lack columns"


def _fit(name: str, rows: pd.DataFrame) -> str:
    from scipy.special import bdtrc

    too_low = (rows["observed"] < rows["low"]) & (rows["censored"] != "above")
    too_high = (rows["observed"] > rows["high"]) & (rows["censored"] != "below")
    outside = int((too_low | too_high).sum())
    within = f"{len(rows) - outside:,} of {count_of(len(rows), 'observation')}"
    sentence = f"{quote(name)}: {within} within the 95% predictive range."
    poor = outside > 0 and bdtrc(outside - 1, len(rows), 0.05) < _POOR_FIT
    return sentence + " That is too few: the model or the likelihood does not fit these data." * bool(poor)
