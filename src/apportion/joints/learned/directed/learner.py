"""Learning a directed model from draws: the inputs' scales, the structure, and a fit without each fold."""

from collections.abc import Mapping, Sequence

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import FOLDS, Sample
from apportion.joints.learned.directed.family import Family
from apportion.joints.learned.directed.regression import Regression, Table
from apportion.joints.learned.directed.sampler import Directed
from apportion.joints.learned.directed.structure import Structure
from apportion.joints.learned.mixtures import Option, scale_options
from apportion.joints.sampler import Learned
from apportion.joints.scales import NormalScores, Scaled

_SEARCHED_ROWS, _FITTED_ROWS = 8_000, 32_000
_BATCHES = 100
_REACH = 1.25  # how far a mean may go, over how far the draws do
_LEAST_CURVATURE = 0.01  # nats per draw


class Search:
    """Making one finds a first structure, which is enough to say whether the draws are `curved`."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self._sample, self._rows = sample, sample.spaced(_SEARCHED_ROWS)
        self._options = [scale_options(column, sample, rng) for column in sample.rows.T]
        self._plan = _smooth_plan(self._options, sample, self._rows)
        shares = sample.weights[self._rows] / sample.weights[self._rows].sum()
        columns = self._columns(self._rows)
        self._structure = Structure(Table(columns, shares, _effective(columns, shares, sample.effective)))

    @property
    def curved(self) -> bool:
        """Whether the model would differ from a Gaussian by more than a term or two that chance could give."""
        return self._structure.curvature > _LEAST_CURVATURE

    def learned(self) -> Learned:
        structure, sample, rows = self._structure, self._sample, self._sample.spaced(_FITTED_ROWS)
        structure.reorder()
        self._rescale()
        structure.share_terms()
        columns = self._columns(rows)

        def refitted(fits: Mapping[int, Regression], weights: Floats, steps: int) -> dict[int, Regression]:
            table = Table(columns, weights / weights.sum(), structure.table.effective)
            return {j: table.refit(j, fits[j], steps) for j in structure.order}

        weights = sample.weights[rows]
        whole = refitted(structure.fits, weights, steps=2)
        folds = [refitted(whole, weights * (sample.folds[rows] != fold), steps=1) for fold in range(FOLDS)]
        reach = _REACH * np.stack([columns.min(axis=1), columns.max(axis=1)])
        groups, scales = _grouped(whole), tuple(option.scale for option in self._plan)
        offsets, units = np.array([_moments(option, sample) for option in self._plan]).T
        first, *others = (
            Scaled(scales, Directed(offsets, units, tuple(_family(children, fits, reach) for children in groups)))
            for fits in (whole, *folds)
        )
        most = max(len(fit.parents) for fit in whole.values())
        return Learned(first, tuple(others), f"a directed model, in which an input has up to {most} parents")

    def gain_over_gaussian(self) -> float:
        """In nats per draw, on the same scales, with each charged for its coefficients as Akaike would."""
        table = self._structure.table
        size, effective = len(table.columns), table.effective.mean()
        volume = np.linalg.slogdet((table.columns * table.shares) @ table.columns.T + 1e-14 * np.eye(size))[1]
        gaussian = -(volume + size) / 2 - size * (size + 3) / (2 * effective)
        return sum(fit.likelihood - fit.size / effective for fit in self._structure.fits.values()) - gaussian

    def _columns(self, rows: Ints) -> Floats:
        return np.array([_standardised(option, self._sample, rows)[0] for option in self._plan])

    def _rescale(self) -> None:
        for j in self._structure.order:
            for option in self._options[j]:
                if option is not self._plan[j]:
                    column, credit = _standardised(option, self._sample, self._rows)
                    before = _standardised(self._plan[j], self._sample, self._rows)[1]
                    if self._structure.rescale(j, column, credit - before):
                        self._plan[j] = option


def _moments(option: Option, sample: Sample) -> tuple[float, float]:
    shares, values = sample.weights / sample.weights.sum(), option.values
    mean = values[0] + shares @ (values - values[0])
    return mean, float(np.sqrt(shares @ (values - mean) ** 2)) or max(abs(mean), 1e-100) * 1e-10


def _standardised(option: Option, sample: Sample, rows: Ints) -> tuple[Floats, float]:
    """The column, and what its scale and its unit add to the mean log likelihood."""
    mean, unit = _moments(option, sample)
    return (option.values[rows] - mean) / unit, option.credit - np.log(unit)


def _smooth_plan(options: Sequence[Sequence[Option]], sample: Sample, rows: Ints) -> list[Option]:
    """Normal scores would bend the straight relations of a funnel, so they are tried only once those are known."""
    smooth = [[o for o in own if not isinstance(o.scale, NormalScores)] for own in options]
    return [max(own, key=lambda o: _standardised(o, sample, rows)[1]) for own in smooth]


def _effective(columns: Floats, shares: Floats, least: float) -> Floats:
    """Each input's effective sample size, by batch means of what the others leave of it."""
    left = np.linalg.solve((columns * shares) @ columns.T + 1e-9 * np.eye(len(columns)), columns) * shares
    batches = np.add.reduceat(left, np.linspace(0, len(shares), _BATCHES, endpoint=False).astype(int), axis=1)
    independent = 1 / (shares @ shares)
    efficiency = np.square(left).sum(axis=1) / (np.square(batches).sum(axis=1) + 1e-300)
    return np.clip(independent * efficiency, min(least, independent), independent)


def _grouped(fits: Mapping[int, Regression]) -> list[list[int]]:
    """Each input with children alone, in order, and then the leaves, joined where they have the same few parents."""
    inner = {j for fit in fits.values() for j in fit.parents}
    leaves: dict[frozenset[int], list[int]] = {}
    for j in sorted(set(fits) - inner, key=lambda j: -len(fits[j].parents)):
        homes = [parents for parents in leaves if fits[j].parents <= parents and len(parents - fits[j].parents) <= 2]
        leaves.setdefault(min(homes, key=len, default=fits[j].parents), []).append(j)
    return [*([j] for j in fits if j in inner), *leaves.values()]


def _family(children: list[int], fits: Mapping[int, Regression], reach: Floats) -> Family:
    own = [fits[j] for j in children]
    parents = sorted({j for fit in own for j in fit.parents})
    terms = sorted({term for fit in own for term in fit.mean_terms + fit.spread_terms})
    place, (means, log_spreads) = {term: k for k, term in enumerate(terms)}, np.zeros((2, len(own), len(terms)))
    for row, fit in enumerate(own):
        means[row, [place[term] for term in fit.mean_terms]] = fit.means
        log_spreads[row, [place[term] for term in fit.spread_terms]] = fit.log_spreads
    powers = np.array([[term.count(j) for j in parents] for term in terms], int)
    limits = np.array([fit.limits for fit in own]).T
    return Family(np.array(children), np.array(parents, int), powers, means, log_spreads, limits, reach[:, children])
