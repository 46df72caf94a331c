"""Learning Gaussian mixtures and Gaussian copulas from draws.

For each independent block of inputs, held-out likelihood chooses every input's scale and the number of components.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import FOLDS, Sample
from apportion.joints.learned.em import FOLD_STEPS, Components, Whitened
from apportion.joints.learned.independence import blocks_of
from apportion.joints.sampler import Learned, Product, Sampler
from apportion.joints.scales import Log, Logit, NormalScores, Raw, Scale, Scaled, Steps, has_atoms

_SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)  # half as many again each time, so the search is a few fits
_SCREENING_ROWS, _SCREENING_SIZE = 4_000, 8  # scales are ranked on small fits, and only the best is grown
_SCREENING_ROWS_PER_INPUT = 100  # a wide block's covariances need more rows
_MOST_RESCALED = 12  # trying every input's other scales takes a fit each, too many for a wider block
_FITTING_ROWS = 30_000  # bounds the time of an EM step
_CLIMBED_TOGETHER = 64  # inputs
_WORTHWHILE = 0.003  # held-out nats per draw; a smaller gain does not pay for slower redraws
_HOPELESS = 0.7  # held-out nats per draw behind the best scales: each draw is then half as likely
_MOST_RIVALS = 3  # each one that a study tries costs a fit and a check
_EM_STEPS = 40
_PIECES_PER_ROOT, _PIECES = 1.5, (8, 40)  # of normal scores; like a histogram's bins, they grow as n^(1/3)
_OUTLYING = 25  # nats below the median, beyond 2 for each dimension: one far-out draw should not decide the choice


@dataclass(frozen=True, eq=False)
class Option:
    """One scale for one input, the input's values on it, and what it adds to the mean log likelihood."""

    scale: Scale
    values: Floats
    credit: float


Plan = tuple[Option, ...]


def scale_options(column: Floats, sample: Sample, rng: np.random.Generator) -> list[Option]:
    """The scales that suit an input, from the plainest to normal scores."""
    weights = sample.weights
    if has_atoms(column):
        steps = Steps.of(column, weights)
        return [Option(steps, steps.within(column, rng.random(len(column))), 0.0)]
    low, high = column.min(), column.max()
    scales: list[Scale] = [Raw()]
    if low == high:
        return [Option(Raw(), column, 0.0)]
    scales += [Log()] * int(low > 0) + [Logit()] * int(low > 0 and high < 1)
    options = [Option(s, s.forward(column), float(np.average(s.log_slope(column), weights=weights))) for s in scales]
    pieces = int(np.clip(_PIECES_PER_ROOT * sample.effective ** (1 / 3), *_PIECES))
    scores = NormalScores.of(column, weights, pieces)
    # The knots have seen the held-out rows too, so charge for them.
    credit = float(np.average(scores.log_slope(column), weights=weights)) - (len(scores.knots) - 1) / sample.effective
    return [*options, Option(scores, scores.forward(column), credit)]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A mixture on the scales of `plan`, fitted to three quarters of `rows` and scored on the rest."""

    plan: Plan
    rows: Ints
    space: Whitened
    components: Components
    score: float


class Selection:
    """The search over one block. `options` lists the scales open to each of its inputs."""

    def __init__(self, options: Sequence[Sequence[Option]], sample: Sample) -> None:
        self.options, self.sample = options, sample

    def gaussian_plan(self) -> Plan:
        """The scales on which a single Gaussian fits best, by coordinate ascent from each uniform plan."""
        everything = [option for options in self.options for option in options]
        rows = self.sample.spaced(_FITTING_ROWS)
        values, shares = np.column_stack([o.values[rows] for o in everything]), self.sample.weights[rows]
        values = values - values[0]
        values -= np.average(values, axis=0, weights=shares)
        spreads = np.maximum(np.sqrt(np.average(values**2, axis=0, weights=shares)), 1e-300)
        standard = values / spreads * np.sqrt(shares / shares.sum())[:, None]
        correlations = standard.T @ standard + 1e-13 * np.eye(len(everything))
        credits = np.array([option.credit for option in everything]) - np.log(spreads)
        place = {option: j for j, option in enumerate(everything)}

        def score(plan: Plan, given: Floats = correlations, columns: slice = slice(None)) -> float:
            chosen = [place[option] for option in plan[columns]]
            return credits[chosen].sum() - np.linalg.slogdet(given[np.ix_(chosen, chosen)])[1] / 2

        def climb(plan: Plan) -> Plan:
            for start in range(0, len(plan), _CLIMBED_TOGETHER):
                # With the other inputs regressed out once, each trial takes only a small determinant.
                part = slice(start, start + _CLIMBED_TOGETHER)
                rest = [place[option] for option in (*plan[:start], *plan[part.stop :])]
                explained = correlations[rest].T @ np.linalg.solve(correlations[np.ix_(rest, rest)], correlations[rest])
                within = partial(score, given=correlations - explained, columns=part)
                for column in range(len(plan))[part]:
                    plan = max([plan, *self._neighbours(plan, column)], key=within)
            return plan

        return max((climb(plan) for plan in self._uniform_plans()), key=score)

    def ranked(self) -> list[Candidate]:
        """A small mixture on each promising plan, the best first."""
        plans = dict.fromkeys([self.gaussian_plan(), *self._uniform_plans()])
        rows = self.sample.spaced(max(_SCREENING_ROWS, _SCREENING_ROWS_PER_INPUT * len(self.options)))
        singles = [self.single(plan, rows) for plan in plans]
        candidates = sorted((self.grown(c, _SCREENING_SIZE, patience=1) for c in singles), key=lambda c: -c.score)
        best = candidates[0]
        if len(best.components) > 1 and len(self.options) <= _MOST_RESCALED:
            for column in range(len(self.options)):
                for plan in self._neighbours(best.plan, column):
                    trial = self._moved(best, plan, rows)
                    best = trial if trial.score > best.score + _WORTHWHILE else best
        return list(dict.fromkeys([best, *candidates]))

    def single(self, plan: Plan, rows: Ints) -> Candidate:
        space = self._space(plan, rows)
        return self._scored(plan, rows, space, space.single(self._training(rows)))

    def full_grown(self, candidate: Candidate, patience: int) -> Candidate:
        """`candidate` on all the rows, with as many components as they support."""
        moved = self._moved(candidate, candidate.plan, self.sample.spaced(_FITTING_ROWS))
        return self.grown(moved, _SIZES[-1], patience)

    def grown(self, best: Candidate, most: int, patience: int) -> Candidate:
        """Split components until `patience` sizes running fail to improve on the best."""
        current, misses, weights = best, 0, self._training(best.rows)
        for size in _SIZES:
            if len(current.components) < size <= most and misses < patience:
                halves = current.space.split(current.components, weights, size)
                components = current.space.improve(halves, weights, steps=_EM_STEPS, tolerance=5e-4)
                current = self._scored(best.plan, best.rows, best.space, components)
                best, misses = (current, 0) if current.score > best.score + _WORTHWHILE else (best, misses + 1)
        return best

    def samplers(self, candidate: Candidate) -> list[Sampler]:
        """The fit to every draw, followed by one without each fold."""
        rows, space = candidate.rows, candidate.space
        weights, folds = self._counts(rows), self.sample.folds[rows]
        whole = space.improve(candidate.components, weights, steps=_EM_STEPS, tolerance=2e-4)
        fits = [whole, *(space.improve(whole, weights * (folds != fold), steps=FOLD_STEPS) for fold in range(FOLDS))]
        return [Scaled(tuple(option.scale for option in candidate.plan), space.mixture(fit)) for fit in fits]

    def _uniform_plans(self) -> list[Plan]:
        def preferring(*kinds: type[Scale]) -> Plan:
            return tuple(
                next((o for kind in kinds for o in options if isinstance(o.scale, kind)), options[0])
                for options in self.options
            )

        return list(dict.fromkeys([preferring(Raw), preferring(Log), preferring(Logit, Log), preferring(NormalScores)]))

    def _neighbours(self, plan: Plan, column: int) -> Iterator[Plan]:
        for option in self.options[column]:
            if option is not plan[column]:
                yield (*plan[:column], option, *plan[column + 1 :])

    def _moved(self, candidate: Candidate, plan: Plan, rows: Ints) -> Candidate:
        """`candidate` carried to other scales or other rows, by way of the rows' memberships."""
        space, weights = self._space(plan, rows), self._training(rows)
        before = candidate.space if rows is candidate.rows else candidate.space.at(self._values(candidate.plan, rows))
        memberships = before.expect(candidate.components)[0] * weights
        faint = np.tile(np.eye(space.rank) * 1e-6, (len(memberships), 1, 1))
        start = space.maximise(memberships, faint)
        components = space.improve(replace(start, priors=start.covariances), weights, steps=5)
        return self._scored(plan, rows, space, components)

    def _scored(self, plan: Plan, rows: Ints, space: Whitened, components: Components) -> Candidate:
        held_out = self.sample.weights[rows] * (self._training(rows) == 0)
        logs = space.expect(components)[1]
        logs = np.maximum(logs, np.median(logs) - _OUTLYING - 2 * space.rank)
        score = np.average(logs, weights=held_out) + sum(option.credit for option in plan)
        return Candidate(plan, rows, space, components, float(score))

    def _values(self, plan: Plan, rows: Ints) -> Floats:
        return np.column_stack([option.values[rows] for option in plan])

    def _space(self, plan: Plan, rows: Ints) -> Whitened:
        return Whitened(self._values(plan, rows), self.sample.weights[rows])

    def _counts(self, rows: Ints) -> Floats:
        return self.sample.weights[rows] / self.sample.weights[rows].mean()

    def _training(self, rows: Ints) -> Floats:
        return self._counts(rows) * (self.sample.segments[rows] % 4 > 0)


def gaussian_copula(sample: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    plan = tuple(scale_options(column, sample, rng)[-1] for column in sample.rows.T)
    whole, *folds = _gaussian(plan, sample)
    yield Learned(whole, tuple(folds), "a Gaussian copula")


def mixtures(sample: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    """The mixture that held-out likelihood prefers, then the alternatives worth trying if an output rejects it."""
    options = [scale_options(column, sample, rng) for column in sample.rows.T]
    blocks = blocks_of(sample)
    searches = [Selection([options[j] for j in block], sample) for block in blocks]
    rankings = [_ranked(search, sample) for search in searches]

    def learned(choice: int, patience: int) -> Learned:
        candidates = [ranking[min(choice, len(ranking) - 1)] for ranking in rankings]
        grown = [
            search.full_grown(candidate, patience) if len(candidate.plan) > 1 else candidate
            for search, candidate in zip(searches, candidates, strict=True)
        ]
        return _combined(blocks, searches, grown, sample)

    rivals = max(
        sum(other.score > ranking[0].score - _HOPELESS for other in ranking[:_MOST_RIVALS]) for ranking in rankings
    )
    for choice in range(rivals):
        last = choice == rivals - 1 and len(blocks) == 1
        yield replace(learned(choice, patience=3 if choice else 2), last_quick=last)
    if len(blocks) > 1:
        search = Selection(options, sample)
        candidate = search.full_grown(search.ranked()[0], patience=4)
        yield replace(_combined([np.arange(len(options))], [search], [candidate], sample), last_quick=True)


def _ranked(search: Selection, sample: Sample) -> list[Candidate]:
    if len(search.options) > 1:
        return search.ranked()
    return [search.single(search.gaussian_plan(), sample.spaced(1_000))]  # normal scores fit any lone input


def _gaussian(plan: Sequence[Option], sample: Sample) -> list[Sampler]:
    search = Selection([[option] for option in plan], sample)
    return search.samplers(search.single(tuple(plan), sample.spaced(len(sample.rows))))


def _combined(
    blocks: Sequence[Ints], searches: Sequence[Selection], candidates: Sequence[Candidate], sample: Sample
) -> Learned:
    """Blocks that need one component share a Gaussian, which is quicker and keeps any faint correlation."""
    sizes = [len(candidate.components) for candidate in candidates]
    mixed = [b for b, size in enumerate(sizes) if size > 1]
    columns = [blocks[b] for b in mixed]
    parts = [searches[b].samplers(candidates[b]) for b in mixed]
    plain = {
        j: o for b, size in enumerate(sizes) if size == 1 for j, o in zip(blocks[b], candidates[b].plan, strict=True)
    }
    if plain:
        columns.append(np.array(sorted(plain)))
        parts.append(_gaussian([plain[j] for j in columns[-1]], sample))
    whole, *folds = (Product.of(columns, fits) for fits in zip(*parts, strict=True))
    if not mixed:
        description = "a Gaussian on each input's best scale"
    elif len(parts) == 1:
        description = f"a mixture of {sizes[0]} Gaussians"
    else:
        description = f"{len(parts)} independent blocks, with mixtures of up to {max(sizes)} Gaussians"
    return Learned(whole, tuple(folds), description)
