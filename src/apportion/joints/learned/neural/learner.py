"""From draws to a neural sampler: the blocks, their scales, and an ensemble of networks for each."""

from collections.abc import Callable, Sequence

import numpy as np

from apportion.arrays import Floats, Ints
from apportion.draws.sample import Sample
from apportion.errors import InputError
from apportion.joints.learned.blocks import blocks_of
from apportion.joints.learned.em import Whitened
from apportion.joints.learned.neural import network
from apportion.joints.learned.neural.autoregressive import AnyOrder
from apportion.joints.learned.neural.borrowing import Borrowing, Lender
from apportion.joints.learned.neural.denoising import MaskedDiffusion
from apportion.joints.learned.neural.repaint import RePaint
from apportion.joints.learned.neural.strategies import Autoregressive, Diffusion, Strategy, Trained
from apportion.joints.learned.neural.trainable import Trainable
from apportion.joints.learned.neural.training import Ensemble
from apportion.joints.learned.selection import Option, Plan, Selection, scale_options
from apportion.joints.mixture import Mixture
from apportion.joints.product import Product
from apportion.joints.sampler import Sampler
from apportion.joints.scales import Scaled

_FOLDS = 4
_HEAD_COMPONENTS, _DENOISER_COMPONENTS = 8, 6
_LONG_STEPS = 4, 8  # each step adds its own error, so a few inputs get no more than they need
_SHORT_STEPS, _RESAMPLING = 100, 5
_MOST_STEPS = 12_000  # for one block; several share them out
_LEAST_CAP = 1_000
_GAUSSIAN_ROWS = 50_000
MOST_LINKED = 100


def learn(strategy: Strategy, evidence: Sample, rng: np.random.Generator) -> Trained:
    """Blocks in which a network finds nothing to correct share one Gaussian with the lone inputs."""
    blocks = blocks_of(evidence) if strategy.adapt else _one_block(evidence)
    if (largest := max(map(len, blocks))) > MOST_LINKED:
        raise InputError(
            f"A neural sampler takes at most {MOST_LINKED} inputs that depend on each other, and there are {largest}. "
            'Use the sampler "mixture", or select fewer columns.'
        )
    options = [scale_options(column, evidence, rng) for column in evidence.rows.T]
    seen = evidence.weights * (evidence.segments % _FOLDS != np.arange(-1, _FOLDS)[:, None])
    linked = sum(len(block) for block in blocks if len(block) > 1)
    columns: list[Ints] = []
    parts: list[Sequence[Sampler]] = []
    plain: dict[int, Option] = {}
    for block in blocks:
        search = Selection([options[j] if strategy.adapt else options[j][:1] for j in block], evidence)
        networks = None
        if len(block) > 1:
            plan = search.ranked()[0].plan if strategy.adapt else search.gaussian_plan()
            steps = strategy.most_steps or max(_LEAST_CAP, int(_MOST_STEPS * (len(block) / linked) ** 0.75))
            untrained = _untrained(strategy, len(block), rng)
            members = [untrained(g.means[0], g.roots[0]) for g in _gaussians(plan, seen, evidence)]
            networks = Ensemble(members, _values(plan), seen).trained(strategy.rate, steps, rng)
        if networks is None:
            plain.update(zip(block, search.gaussian_plan(), strict=True))
        else:
            columns.append(block)
            parts.append(_scaled(plan, networks))
    description = _described(strategy, len(parts), bool(plain))
    borrows = isinstance(strategy, Diffusion) and bool(parts)
    if plain:
        columns.append(np.array(sorted(plain)))
        plan = tuple(plain[j] for j in columns[-1])
        parts.append(_scaled(plan, _gaussians(plan, seen, evidence)))
    fits = parts[0] if len(parts) == 1 else [Product(tuple(columns), own) for own in zip(*parts, strict=True)]
    if borrows:
        lender = Lender(evidence, int(rng.integers(2**32)))
        fits = [Borrowing(fit, lender, member) for member, fit in enumerate(fits)]
    return Trained(fits[0], tuple(fits[1:]), description)


def _one_block(evidence: Sample) -> list[Ints]:
    """Every input that varies, and then each constant alone."""
    varies = evidence.bounds[0] < evidence.bounds[1]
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


def _gaussians(plan: Plan, seen: Floats, evidence: Sample) -> list[Mixture]:
    rows = evidence.spaced(_GAUSSIAN_ROWS)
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
