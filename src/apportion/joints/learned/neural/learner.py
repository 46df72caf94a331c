"""From draws to a neural sampler: the blocks, their scales, an ensemble of networks for each, and a Rosenblatt map."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import final

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.errors import InputError
from apportion.joints.learned.em import Whitened
from apportion.joints.learned.independence import blocks_of
from apportion.joints.learned.mixtures import Option, Plan, Selection, scale_options
from apportion.joints.learned.neural import network
from apportion.joints.learned.neural.autoregressive import AnyOrder
from apportion.joints.learned.neural.diffusion import MaskedDiffusion, RePaint
from apportion.joints.learned.neural.network import Trainable
from apportion.joints.learned.neural.settings import Autoregressive, Diffusion, Strategy
from apportion.joints.learned.neural.training import Ensemble
from apportion.joints.mixture import Mixture
from apportion.joints.sampler import Product, Sampler, Trained
from apportion.joints.scales import Scaled
from apportion.randomness import repeatable

_FOLDS = 4  # fewer than a mixture has, since each is one more network to train
_HEAD_COMPONENTS, _DENOISER_COMPONENTS = 8, 6  # enough for a few skewed modes
_LONG_STEPS = 4, 8  # each step adds its own error, so a few inputs get no more than they need
_SHORT_STEPS, _RESAMPLING = 100, 5  # RePaint's cost is their product
_MOST_STEPS = 12_000  # for one block; several share them out
_SHARING_POWER = 0.75  # below 1, since even a small block needs many steps
_LEAST_CAP = 1_000  # however many blocks there are
_GAUSSIAN_ROWS = 50_000  # ample for a mean and a covariance
MOST_LINKED = 100  # a redrawn row takes one pass of the network for each input


def learn(strategy: Strategy, sample: Sample, rng: np.random.Generator) -> Trained:
    """Blocks in which a network finds nothing to correct share one Gaussian with the lone inputs."""
    blocks = blocks_of(sample) if strategy.adapt else _one_block(sample)
    if (largest := max(map(len, blocks))) > MOST_LINKED:
        raise InputError(
            f"A neural sampler takes at most {MOST_LINKED} inputs that depend on each other, and there are {largest}. "
            'Use the sampler "mixture", or select fewer columns.'
        )
    options = [scale_options(column, sample, rng) for column in sample.rows.T]
    seen = sample.weights * (sample.segments % _FOLDS != np.arange(-1, _FOLDS)[:, None])
    linked = sum(len(block) for block in blocks if len(block) > 1)
    columns: list[Ints] = []
    parts: list[Sequence[Sampler]] = []
    plain: dict[int, Option] = {}
    for block in blocks:
        search = Selection([options[j] if strategy.adapt else options[j][:1] for j in block], sample)
        networks = None
        if len(block) > 1:
            plan = search.ranked()[0].plan if strategy.adapt else search.gaussian_plan()
            steps = strategy.most_steps or max(_LEAST_CAP, int(_MOST_STEPS * (len(block) / linked) ** _SHARING_POWER))
            untrained = _untrained(strategy, len(block), rng)
            members = [untrained(g.means[0], g.roots[0]) for g in _gaussians(plan, seen, sample)]
            networks = Ensemble(members, _values(plan), seen).trained(strategy.rate, steps, rng)
        if networks is None:
            plain.update(zip(block, search.gaussian_plan(), strict=True))
        else:
            columns.append(block)
            parts.append(_scaled(plan, networks))
    description = _described(strategy, len(parts), bool(plain))
    needs_map = isinstance(strategy, Diffusion) and bool(parts)
    if plain:
        columns.append(np.array(sorted(plain)))
        plan = tuple(plain[j] for j in columns[-1])
        parts.append(_scaled(plan, _gaussians(plan, seen, sample)))
    fits = [Product.of(columns, own) for own in zip(*parts, strict=True)]
    if needs_map:
        maps = RosenblattMaps(sample, int(rng.integers(2**32)))
        fits = [WithRosenblattMap(fit, maps, member) for member, fit in enumerate(fits)]
    return Trained(fits[0], tuple(fits[1:]), description)


def _one_block(sample: Sample) -> list[Ints]:
    """Every input that varies, and then each constant alone."""
    varies = sample.bounds[0] < sample.bounds[1]
    return [block for block in (np.flatnonzero(varies), *np.flatnonzero(~varies)[:, None]) if len(block)]


def _untrained(strategy: Strategy, size: int, rng: np.random.Generator) -> Callable[[Floats, Floats], Trainable]:
    """Makes a network from a Gaussian's mean and root. All that it makes start from the same weights."""

    def initial(inputs: int, outputs: int) -> network.Weights:
        width, depth = (64, 3) if size <= 10 else (128, 2)
        return network.initial([inputs, *[strategy.width or width] * (strategy.depth or depth), outputs], rng)

    if isinstance(strategy, Autoregressive):
        weights = initial(*AnyOrder.ends(size, _HEAD_COMPONENTS if strategy.head == "mixture" else 1))
        return lambda mean, root: AnyOrder(mean, root, weights)
    assert isinstance(strategy, Diffusion)
    steps, resampling = strategy.steps, strategy.resampling
    if strategy.conditioning == "masks":
        weights = initial(*MaskedDiffusion.ends(size, _DENOISER_COMPONENTS))
        return lambda mean, root: MaskedDiffusion(mean, root, weights, steps or int(np.clip(size + 1, *_LONG_STEPS)))
    weights = initial(*RePaint.ends(size))
    return lambda mean, root: RePaint(mean, root, weights, steps or _SHORT_STEPS, resampling or _RESAMPLING)


def _values(plan: Plan) -> Floats:
    return np.column_stack([option.values for option in plan])


def _gaussians(plan: Plan, seen: Floats, sample: Sample) -> list[Mixture]:
    rows = sample.spaced(_GAUSSIAN_ROWS)
    values = _values(plan)[rows]
    spaces = (Whitened(values[weights > 0], weights[weights > 0]) for weights in seen[:, rows])
    return [Mixture(np.ones(1), space.centre[None], space.root[None]) for space in spaces]


def _scaled(plan: Plan, fits: Sequence[Sampler]) -> list[Sampler]:
    return [Scaled(tuple(option.scale for option in plan), fit) for fit in fits]


def _described(strategy: Strategy, networks: int, plain: bool) -> str:
    if isinstance(strategy, Diffusion):
        kind = "a diffusion model with RePaint" if strategy.conditioning == "repaint" else "a masked diffusion model"
    else:
        assert isinstance(strategy, Autoregressive)
        kind = f"an autoregressive network with a {'mixture' if strategy.head == 'mixture' else 'Gaussian'} head"
    if not networks:
        return f"a Gaussian, on which {kind} did not improve"
    if networks == 1:
        return f"{kind}, and a Gaussian for the inputs that need none" if plain else kind
    return f"{networks + plain} independent blocks, {networks if plain else 'each'} with {kind}"


_TRAINING = Lock()  # several threads may be the first to ask for a map


@final
@dataclass(frozen=True, eq=False)
class RosenblattMaps:
    """An autoregressive model of the same draws. Shapley effects need no map, so it is trained on first use."""

    sample: Sample = field(metadata={"saved_as": "evidence"})
    seed: int
    fits: list[Sampler] = field(default_factory=list)

    def fit(self, member: int) -> Sampler:
        """Member 0 has seen every draw, and the others are the folds."""
        with _TRAINING:
            if not self.fits:
                with repeatable():
                    learned = learn(Autoregressive(), self.sample, np.random.default_rng(self.seed))
                self.fits.extend([learned.whole, *learned.folds])
        return self.fits[member]


@final
@dataclass(frozen=True, eq=False)
class WithRosenblattMap(Sampler):
    """A diffusion model has no Rosenblatt map, so this draws from `own` and maps with the fit to the same folds."""

    own: Sampler
    maps: RosenblattMaps = field(metadata={"saved_as": "lender"})
    member: int

    @property
    def size(self) -> int:
        return self.own.size

    @property
    def noise_size(self) -> int:
        return self.own.noise_size

    @property
    def work(self) -> float:
        return self.own.work

    @property
    def centre(self) -> Floats:
        return self.own.centre

    def redraw(self, rows: Floats, orders: Ints, cuts: Ints, noise: Floats) -> Floats:
        return self.own.redraw(rows, orders, cuts, noise)

    def to_normal(self, rows: Floats, order: Ints, start: int = 0) -> Floats:
        return self.maps.fit(self.member).to_normal(rows, order, start)

    def from_normal(self, scores: Floats, order: Ints, onto: Floats) -> Floats:
        return self.maps.fit(self.member).from_normal(scores, order, onto)

    def carry(self, rows: Floats, onto: Floats, orders: Ints, start: int) -> Floats:
        return self.maps.fit(self.member).carry(rows, onto, orders, start)
