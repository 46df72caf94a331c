"""Learning a directed model from draws: the inputs' scales, the structure, and a fit without each fold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import FOLDS, Sample
from apportion.joints.learned.directed.correlated import Correlated
from apportion.joints.learned.directed.family import Family
from apportion.joints.learned.directed.regression import Regression, Table, Term
from apportion.joints.learned.directed.sampler import Directed
from apportion.joints.learned.directed.structure import Structure
from apportion.joints.learned.mixtures import Option, Selection, scale_options
from apportion.joints.sampler import Learned
from apportion.joints.scales import NormalScores, Scaled

_SEARCHED_ROWS, _FITTED_ROWS = 8_000, 32_000
_BATCHES = 100
_REACH = 1.25  # how far a mean may go, over how far the draws do
_MOST_HUBS = 5
_NATS_A_DOUBLING = 0.002  # for each input: the likelihood that halving the cost of a redraw is worth
_FEW_PARENTS = 6  # in all; a sparse model with no more is already as quick as any


@dataclass(frozen=True, eq=False)
class _Model:
    """`fits` are in order. They cover every input but any `correlated` leaves."""

    fits: Mapping[int, Regression]
    correlated: Correlated | None = None

    def refit(self, table: Table, steps: int) -> "_Model":
        fits = {j: table.refit(j, fit, steps) for j, fit in self.fits.items()}
        return _Model(fits, self.correlated and self.correlated.refit(table, steps))

    def score(self, table: Table) -> float:
        """The mean log likelihood, charged for the coefficients as Akaike would."""
        parts: list[Regression | Correlated] = [*self.fits.values(), *filter(None, [self.correlated])]
        return sum(part.likelihood - part.size / table.effective.mean() for part in parts)

    def sampler(self, offsets: Floats, units: Floats, reach: Floats) -> Directed:
        """Each input with children is a family of its own. Leaves share one where they have the same few parents."""
        fits, block = self.fits, self.correlated
        inner = set(fits) if block else {j for fit in fits.values() for j in fit.parents}
        leaves: dict[frozenset[int], list[int]] = {}
        for j in sorted(set(fits) - inner, key=lambda j: -len(fits[j].parents)):
            own = fits[j].parents
            homes = [parents for parents in leaves if own <= parents and len(parents - own) <= 2]
            leaves.setdefault(min(homes, key=len, default=own), []).append(j)
        families = [
            _family(children, [fits[j] for j in children], reach)
            for children in [*([j] for j in fits if j in inner), *leaves.values()]
        ]
        if block:
            rows = zip(block.means, block.log_spreads, block.limits.T, strict=True)
            each = [Regression(block.mean_terms, block.spread_terms, *row) for row in rows]
            families.append(_family(block.children.tolist(), each, reach, block.root))
        return Directed(offsets, units, tuple(families), len(inner))

    @property
    def description(self) -> str:
        if self.correlated:
            return f"a directed model, in which correlated inputs hang on {len(self.fits)} others"
        most = max(len(fit.parents) for fit in self.fits.values())
        return f"a directed model, in which an input has up to {most} parents"


class Search:
    """Making one takes a first look, which is enough to say whether the draws are `curved`."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self._sample, self._rows = sample, sample.spaced(_SEARCHED_ROWS)
        self._options = [scale_options(column, sample, rng) for column in sample.rows.T]
        # Normal scores would bend the straight relations of a funnel, so they are tried only once those are known.
        smooth = [[o for o in own if not isinstance(o.scale, NormalScores)] for own in self._options]
        self._plan = list(Selection(smooth, sample).gaussian_plan())
        shares = sample.weights[self._rows] / sample.weights[self._rows].sum()
        columns = self._columns(self._rows, self._plan)
        self._structure = Structure(Table(columns, shares, _effective(columns, shares, sample.effective)))

    @property
    def curved(self) -> bool:
        return self._structure.curved

    def gain_over_gaussian(self) -> float:
        """In nats per draw, over the Gaussian on whichever scales suit that best."""
        model, table = self._model, self._structure.table
        plan = Selection(self._options, self._sample).gaussian_plan()
        rival = Table(self._columns(self._rows, plan), table.shares, table.effective)
        own, other = (sum(_standardised(o, self._sample, self._rows)[1] for o in p) for p in (self._plan, plan))
        return model.score(table) + own - _gaussian(rival).score(rival) - other

    def learned(self) -> Learned:
        model, sample, rows = self._model, self._sample, self._sample.spaced(_FITTED_ROWS)
        columns, weights, frame = self._columns(rows, self._plan), sample.weights[rows], self._frame()

        def table(weights: Floats) -> Table:
            return Table(columns, weights / weights.sum(), self._structure.table.effective)

        whole = model.refit(table(weights), steps=2)
        folds = (whole.refit(table(weights * (sample.folds[rows] != fold)), steps=1) for fold in range(FOLDS))
        scales = tuple(option.scale for option in self._plan)
        first, *others = (Scaled(scales, fit.sampler(*frame)) for fit in (whole, *folds))
        return Learned(first, tuple(others), model.description)

    @cached_property
    def _model(self) -> _Model:
        """The sparse model, or hubs with correlated leaves if that is likelier or much quicker to redraw."""
        structure = self._structure
        models = [] if structure.dense else [self._sparse()]
        if not models or (structure.hubs and (structure.thin or len(structure.parents) > _FEW_PARENTS)):
            models.append(self._hubs_and_block())
        frame, price = self._frame(), _NATS_A_DOUBLING * len(self._plan)
        return max(models, key=lambda m: m.score(structure.table) - price * np.log2(m.sampler(*frame).work))

    def _frame(self) -> tuple[Floats, Floats, Floats]:
        """Each input's offset and unit, and the reach of its mean."""
        offsets, units = np.array([_moments(option, self._sample) for option in self._plan]).T
        ends = np.array([[option.values.min(), option.values.max()] for option in self._plan]).T
        return offsets, units, _REACH * (ends - offsets) / units

    def _sparse(self) -> _Model:
        structure = self._structure
        structure.eliminate()
        structure.reorder()
        self._rescale()
        structure.share_terms()
        return _Model({j: structure.fits[j] for j in structure.order})

    def _hubs_and_block(self) -> _Model:
        """As many hubs as help, and all the other inputs as correlated leaves."""
        structure, hubs = self._structure, self._structure.hubs[:_MOST_HUBS]
        if structure.dense:
            structure.keep_only(hubs)
            self._rescale()
        table = structure.table
        best = _gaussian(table)
        for hub in hubs:
            fits = {**best.fits, hub: table.select(hub, np.array(list(best.fits), int), Regression())}
            trial = _Model(fits, Correlated.select(table, list(fits)))
            if trial.score(table) > best.score(table) + _NATS_A_DOUBLING * len(table.columns) / 2:
                best = trial
        return best

    def _columns(self, rows: Ints, plan: Sequence[Option]) -> Floats:
        return np.array([_standardised(option, self._sample, rows)[0] for option in plan])

    def _rescale(self) -> None:
        for j in self._structure.order:
            for option in self._options[j]:
                if option is not self._plan[j]:
                    column, credit = _standardised(option, self._sample, self._rows)
                    before = _standardised(self._plan[j], self._sample, self._rows)[1]
                    if self._structure.rescale(j, column, credit - before):
                        self._plan[j] = option


def _gaussian(table: Table) -> _Model:
    return _Model({}, Correlated.select(table, []))


def _moments(option: Option, sample: Sample) -> tuple[float, float]:
    shares, values = sample.weights / sample.weights.sum(), option.values
    mean = values[0] + shares @ (values - values[0])
    return mean, float(np.sqrt(shares @ (values - mean) ** 2)) or max(abs(mean), 1e-100) * 1e-10


def _standardised(option: Option, sample: Sample, rows: Ints) -> tuple[Floats, float]:
    """The column, and what its scale and its unit add to the mean log likelihood."""
    mean, unit = _moments(option, sample)
    return (option.values[rows] - mean) / unit, option.credit - np.log(unit)


def _effective(columns: Floats, shares: Floats, least: float) -> Floats:
    """Each input's effective sample size, by batch means of what the others leave of it."""
    left = np.linalg.solve((columns * shares) @ columns.T + 1e-9 * np.eye(len(columns)), columns) * shares
    batches = np.add.reduceat(left, np.linspace(0, len(shares), _BATCHES, endpoint=False).astype(int), axis=1)
    independent = float(1 / (shares @ shares))
    efficiency = np.square(left).sum(axis=1) / (np.square(batches).sum(axis=1) + 1e-300)
    return np.clip(independent * efficiency, min(least, independent), independent)


def _family(children: list[int], fits: Sequence[Regression], reach: Floats, root: Floats | None = None) -> Family:
    parents = sorted({j for fit in fits for j in fit.parents})
    terms: list[Term] = sorted({term for fit in fits for term in fit.mean_terms + fit.spread_terms})
    place, (means, log_spreads) = {term: k for k, term in enumerate(terms)}, np.zeros((2, len(fits), len(terms)))
    for row, fit in enumerate(fits):
        means[row, [place[term] for term in fit.mean_terms]] = fit.means
        log_spreads[row, [place[term] for term in fit.spread_terms]] = fit.log_spreads
    powers = np.array([[term.count(j) for j in parents] for term in terms], int)
    bounds = np.array([fit.limits for fit in fits]).T, reach[:, children]
    return Family(np.array(children), np.array(parents, int), powers, means, log_spreads, *bounds, root)
