"""An estimation run as two distributions: the uncertainty of its estimates, and the variability that they describe."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, final

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from apportion.arrays import Bools, Floats
from apportion.errors import InputError
from apportion.joints import Gaussian, Joint
from apportion.joints.joint import Stated
from apportion.joints.rejection import Generator
from apportion.joints.sampler import Sampler
from apportion.joints.stated.families import fixed, lognormal, normal
from apportion.joints.stated.marginals import Marginal, Normal, Tabulated
from apportion.names import Patterns, count_of, list_names, match_names, quote
from apportion.readers import monolix, nonmem
from apportion.readers.binary import is_binary
from apportion.readers.ranges import Imported, ImportedCopula
from apportion.readers.reported import Reported, Variability
from apportion.readers.source import PathName, as_paths, open_source
from apportion.readers.valid_block import ValidBlock

_ROUNDING = 1e-3  # The most negative eigenvalue of the correlations that printing them can cause.
_NOTABLE_SHARE = 1e-3  # of rows with the wrong sign
_BENT = "near normal, within the valid matrices"


@final
class Estimates(Imported, Stated):
    """The uncertainty of a run's population parameters, as `read_estimates` gives it.

    Every row has positive variances and positive definite matrices. The variability between individuals is kept apart,
    in `individual`, so `nested(estimates, estimates.individual, model)` tells the two from each other.

    Attributes:
        table: Each parameter's reported `estimate` and standard error `se` (0 if it was fixed), and the `mean`, `sd`
            and `distribution` of its values in the rows.
        correlations: Those between the estimates, as reported, or None if no file gave them.
    """

    def __init__(self, run: Reported, names: list[str]) -> None:
        self._run, self.names, self.files, self.correlations = run, tuple(names), run.files, run.correlations
        self._varying = [name for name in names if name in run.errors]
        self._estimates = {str(name): value for name, value in run.values.items()}
        marginals, latent = {name: _marginal(run, name) for name in names}, _correlations(run, self._varying)
        self._blocks = [
            ValidBlock(run, block, marginals, latent)
            for matrix in run.matrices
            for block in matrix.blocks
            # A fixed block need not even be positive definite, and fixed correlations suit any spreads.
            if set(block.pairs.values() if block.correlations else block.parameters).intersection(self._varying)
        ]
        held = [name for name in names if name not in self._varying]
        notes = [
            f"Read {count_of(len(names), 'parameter')} from {run.source}.",
            *run.notes,
            *_sign_notes(run, marginals),
        ]
        notes += [note for block in self._blocks for note in block.notes]
        if held:
            notes.append(f"Fixed, and kept in case the model needs them: {list_names(held)}.")
        if run.between.effects:
            notes.append(
                "The rows vary by the uncertainty of the estimates alone. The variability between individuals, in "
                f"{list_names(run.between.effects)}, is a distribution of its own, `individual`."
            )
        self.notes = (*notes, *filter(None, [self._lack]))
        self._coordinates = ImportedCopula(marginals, self.description, self.notes, self.files, latent)
        rows = {name: (*own.moments, own.description) for name, own in marginals.items()}
        rows |= {name: (*own, _BENT) for block in self._blocks for name, own in block.moments.items()}
        self.table = pd.DataFrame(rows.values(), pd.Index(names, name="input"), ["mean", "sd", "distribution"])
        self.table.insert(0, "estimate", run.values)
        self.table.insert(1, "se", run.errors.reindex(names, fill_value=0.0))

    def individual(self, population: "Mapping[str, float] | pd.Series | None" = None) -> Gaussian:
        """The individuals' random effects, given one row of population values. By default, given the estimates."""
        return self._effects(self._run.between, population, "variability between individuals")

    def residual(self, population: "Mapping[str, float] | pd.Series | None" = None) -> Gaussian:
        """NONMEM's residual errors `EPS1`, `EPS2`, ..., in the same way."""
        return self._effects(self._run.residual, population, "SIGMA")

    @cached_property
    def sampler(self) -> Sampler:
        own = self._usable.sampler
        return Generator(self._rows, own.size, own.noise_size) if self._blocks else own

    @property
    def description(self) -> str:
        return f"the uncertainty of the estimates in {self._run.source}"

    @property
    def obstacle(self) -> str:
        return "the elements of a matrix that must stay positive definite" if self._blocks else ""

    @property
    def dependent(self) -> tuple[str, ...]:
        tied = {*self._coordinates.dependent, *(name for block in self._blocks for name in block.matrix.parameters)}
        return tuple(name for name in self.names if name in tied)

    def conditionable(self, seed: int) -> Joint:
        return super().conditionable(seed) if self._blocks else self._usable

    def supports(self, rows: Floats) -> Bools:
        inside = np.array(self._coordinates.supports(rows))
        for block in self._blocks:
            inside[inside] = block.holds(dict(zip(self.names, rows[inside].T, strict=True)))
        return inside

    def independent(self) -> "Estimates":
        if self._blocks:
            raise InputError(
                f"{list_names(self._blocks[0].matrix.parameters)} cannot be independent and still make a valid matrix. "
                "Leave them out with `select=`, or use a method that allows dependence."
            )
        return Estimates(self._run.uncorrelated(), list(self.names))

    @property
    def _lack(self) -> str:
        if self._run.correlations is not None or len(self._varying) < 2:
            return ""
        return (
            f"{self._run.source} has standard errors, but there is no matrix beside it to give their correlations, so "
            'it cannot be sampled. Name the matrix with `covariance=`, or pass `covariance="diagonal"` to assume none.'
        )

    @property
    def _usable(self) -> ImportedCopula:
        if self._lack:
            raise InputError(self._lack)
        return self._coordinates

    def _rows(self, noise: Floats) -> Floats:
        columns = dict(zip(self.names, self._coordinates.sampler.generate(noise).T, strict=True))
        for block in self._blocks:
            columns |= block.pairs(columns)
        return np.column_stack(list(columns.values()))

    def _effects(self, matrix: Variability | None, population: Any, kind: str) -> Gaussian:
        if matrix is None or not matrix.effects:
            raise InputError(f"{self._run.source} has no {kind}. State the distribution yourself, as a `Gaussian`.")
        given = {} if population is None else dict(population.items())
        varying = [name for name in matrix.parameters if name in self._varying]
        if population is not None and (absent := [name for name in varying if name not in given]):
            raise InputError(
                f"The population values lack {list_names(absent)}. Name them as {self._run.source} does or, to hold "
                "them at their estimates, leave them out with `select=` when you read it."
            )
        return Gaussian(dict.fromkeys(matrix.effects, 0.0), matrix.covariance(self._estimates | given))


def read_estimates(
    path: PathName,
    *,
    covariance: PathName | None = None,
    select: Patterns | None = None,
    positive: Patterns | None = None,
    part: str | int | None = None,
) -> Estimates:
    """Read the estimates of a NONMEM or Monolix run, with their uncertainty, as a joint distribution.

    It is the usual normal approximation, changed so that every row is valid: variances are lognormal, and matrices
    stay positive definite. Each estimate is still the mean, and its standard error the standard deviation.

    Args:
        path: NONMEM's .ext file, or Monolix's results folder or its populationParameters.txt.
        covariance: The file of the estimates' matrix: NONMEM's .cov, .cor or .coi, the .cov of PsN's SIR, or Monolix's
            covariance or correlation matrix. By default, the one beside `path`. "diagonal" assumes no correlations.
        select: The parameters to keep. `individual` takes the others at their estimates.
        positive: Parameters that cannot be negative, such as a clearance. They become lognormal, as variances are.
        part: The number of NONMEM's table, by default the last; or Monolix's "sa" (the default) or "lin".
    """
    source = open_source(monolix.estimates_in(as_paths([path])[0]), part)
    program = None if is_binary(source) else next((own for own in (nonmem, monolix) if own.recognises(source)), None)
    if program is None:
        raise InputError(
            f"{source} is neither NONMEM's .ext file nor Monolix's {monolix.FILE_NAME}. "
            "Read draws, such as those of a bootstrap, with `read_draws`."
        )
    matrix = None if covariance is None or covariance == "diagonal" else open_source(as_paths([covariance])[0])
    run: Reported = program.read_reported(source, matrix)
    if covariance == "diagonal":
        run = run.uncorrelated()
    names = list(run.values.index)
    signed = [] if positive is None else match_names(names, positive)
    spreads = [name for matrix in run.matrices for name in matrix.diagonal]
    if negative := [name for name in spreads if run.values[name] < 0]:
        raise InputError(f"The spread {quote(negative[0])} is negative in {run.source}. Copy the file again.")
    pairs = [name for matrix in run.matrices for name in matrix.pairs.values()]
    scales = {**run.scales, **dict.fromkeys([*signed, *spreads], "positive"), **dict.fromkeys(pairs, "natural")}
    run = replace(run, scales=scales)
    if select is not None:
        chosen = set(match_names(names, select))
        blocks = [block.parameters for matrix in run.matrices for block in matrix.blocks]
        whole = {name for block in blocks if chosen.intersection(block) for name in block}
        if added := [name for name in names if name in whole - chosen]:
            run = replace(
                run, notes=[*run.notes, f"Also kept {list_names(added)}, without which a matrix could be invalid."]
            )
        names = [name for name in names if name in chosen | whole]
    return Estimates(run, names)


def _correlations(run: Reported, free: list[str]) -> pd.DataFrame:
    if run.correlations is None or not free:
        return pd.DataFrame(np.eye(len(free)), free, free)
    if (least := np.linalg.eigvalsh(correlations := run.correlations.loc[free, free])[0]) < -_ROUNDING:
        raise InputError(
            f"The correlations of the estimates in {run.source} contradict each other (eigenvalue {least:.3g}), so the "
            "covariance step failed. Run it again, or use the results of a bootstrap or SIR."
        )
    return correlations.clip(-1, 1)


def _sign_notes(run: Reported, marginals: Mapping[str, Marginal]) -> list[str]:
    """The estimation's bounds are not in its output, so a parameter that must be positive may not be."""
    pairs = {name for matrix in run.matrices for name in matrix.pairs.values()}
    shares = {
        name: ndtr(-own.mean / own.sd)
        for name, own in marginals.items()
        if isinstance(own, Normal) and own.mean > 0 and name not in pairs
    }
    if not (risky := [name for name, share in shares.items() if share > _NOTABLE_SHARE]):
        return []
    return [
        f"Positive as estimated, but negative in up to {max(shares.values()):.1%} of the rows: {list_names(risky)}. "
        "Name any that must stay positive with `positive=`."
    ]


def _marginal(run: Reported, name: str) -> Marginal:
    value, scale = float(run.values[name]), run.scales.get(name, "natural")
    if name not in run.errors:
        return fixed(value)
    error = float(run.errors[name])
    if scale == "natural":
        return normal(value, error)
    if scale == "logit":
        centre, sd = logit(value), error / (value * (1 - value))
        return Tabulated.of(lambda scores: expit(centre + sd * scores), (0.0, 1.0), f"logit-normal(median={value:g})")
    try:
        return lognormal(median=value, log_sd=error / value) if scale == "log" else lognormal(mean=value, sd=error)
    except (InputError, OverflowError):
        raise InputError(
            f"{quote(name)} must be positive, but {run.source} gives it as {value:g} with a standard error of "
            f"{error:g}. If it lies at its bound, fix it there and estimate again, or use a bootstrap."
        ) from None
