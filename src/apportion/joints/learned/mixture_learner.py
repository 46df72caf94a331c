"""Learning Gaussian mixtures and Gaussian copulas from draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from apportion.arrays import Ints
from apportion.draws.sample import Sample
from apportion.joints.learned.blocks import blocks_of
from apportion.joints.learned.selection import Candidate, Option, Selection, scale_options
from apportion.joints.product import Product
from apportion.joints.sampler import Sampler

_MOST_COMPONENTS = 96
_HOPELESS = 0.7  # held-out nats per draw behind the best scales


@dataclass(frozen=True, eq=False)
class Learned:
    """A distribution fitted to every draw, and the same fit without each fold of them.

    After the `last_quick` one, any further fit of its method is a network, which takes far longer.
    """

    whole: Sampler
    folds: tuple[Sampler, ...]
    description: str
    last_quick: bool = False


def gaussian_copula(evidence: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    plan = tuple(scale_options(column, evidence, rng)[-1] for column in evidence.rows.T)
    whole, *folds = _gaussian(plan, evidence)
    yield Learned(whole, tuple(folds), "a Gaussian copula")


def mixtures(evidence: Sample, rng: np.random.Generator) -> Iterator[Learned]:
    """The mixture that held-out likelihood prefers, then the alternatives worth trying if an output rejects it."""
    options = [scale_options(column, evidence, rng) for column in evidence.rows.T]
    blocks = blocks_of(evidence)
    searches = [Selection([options[j] for j in block], evidence) for block in blocks]
    rankings = [_ranked(search, evidence) for search in searches]

    def learned(choice: int, patience: int) -> Learned:
        candidates = [ranking[min(choice, len(ranking) - 1)] for ranking in rankings]
        grown = [
            search.full_grown(candidate, _MOST_COMPONENTS, patience) if len(candidate.plan) > 1 else candidate
            for search, candidate in zip(searches, candidates, strict=True)
        ]
        return _combined(blocks, searches, grown, evidence)

    rivals = max(sum(other.score > ranking[0].score - _HOPELESS for other in ranking[:3]) for ranking in rankings)
    for choice in range(rivals):
        last = choice == rivals - 1 and len(blocks) == 1
        yield replace(learned(choice, patience=3 if choice else 2), last_quick=last)
    if len(blocks) > 1:
        search = Selection(options, evidence)
        candidate = search.full_grown(search.ranked()[0], _MOST_COMPONENTS, patience=4)
        yield replace(_combined([np.arange(len(options))], [search], [candidate], evidence), last_quick=True)


def _ranked(search: Selection, evidence: Sample) -> list[Candidate]:
    if len(search.options) > 1:
        return search.ranked()
    return [search.single(search.gaussian_plan(), evidence.spaced(1_000))]  # normal scores fit any lone input


def _gaussian(plan: Sequence[Option], evidence: Sample) -> list[Sampler]:
    search = Selection([[option] for option in plan], evidence)
    return search.samplers(search.single(tuple(plan), evidence.spaced(len(evidence.rows))))


def _combined(
    blocks: Sequence[Ints], searches: Sequence[Selection], candidates: Sequence[Candidate], evidence: Sample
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
        parts.append(_gaussian([plain[j] for j in columns[-1]], evidence))
    whole, *folds = (
        parts[0] if len(parts) == 1 else (Product(tuple(columns), fits) for fits in zip(*parts, strict=True))
    )
    if not mixed:
        description = "a Gaussian on each input's best scale"
    elif len(parts) == 1:
        description = f"a mixture of {sizes[0]} Gaussians"
    else:
        description = f"{len(parts)} independent blocks, with mixtures of up to {max(sizes)} Gaussians"
    return Learned(whole, tuple(folds), description)
