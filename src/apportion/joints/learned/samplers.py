"""The samplers that can be learned from draws. `fit`, saved files, `--sampler` and study files all know them from here.

The command line reads this module to print its help, so each sampler's code is imported only when it is used.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from apportion.errors import InputError
from apportion.joints.learned.neural.settings import Autoregressive, Diffusion, DivergedError, Strategy

if TYPE_CHECKING:
    from numpy.random import Generator

    from apportion.draws.sample import Sample
    from apportion.joints.sampler import Learned

Method: TypeAlias = str | Strategy
Fits: TypeAlias = Iterator["Learned"]
Learner: TypeAlias = Callable[["Sample", "Generator"], Fits]

# Past these, a network takes minutes and seldom does better than the mixtures.
_MOST_IN_A_BLOCK, _MOST_LINKED = 20, 40


class Registration(NamedTuple):
    """All that the rest of the package knows of a sampler.

    Attributes:
        learn: yields its best fit first, and then others for a study to try if an output rejects that one.
        settings: the class that users may pass in place of its name.
        saved: gives any dataclasses of its own that a fit holds, by the names that they have in saved files.
    """

    learn: Learner
    settings: type[Strategy] | None = None
    saved: Callable[[], Mapping[str, type]] = dict


def _auto(sample: "Sample", rng: "Generator") -> Fits:
    """The quick fits, and then a network, which follows bends in many dimensions that they cannot."""
    from apportion.joints.learned.independence import blocks_of
    from apportion.joints.learned.ranking import quick_fits

    for learned in quick_fits(SAMPLERS["mixture"].learn(sample, rng), sample, rng.spawn(1)[0]):
        yield learned
    if not learned.last_quick and sample.rows.shape[1] > _MOST_LINKED:
        return  # a directed model of many inputs, whose faint links would be lost in blocks
    sizes = [len(block) for block in blocks_of(sample) if len(block) > 1]
    if sizes and max(sizes) <= _MOST_IN_A_BLOCK and sum(sizes) <= _MOST_LINKED:
        with suppress(DivergedError):
            yield from SAMPLERS["autoregressive"].learn(sample, rng)


def _mixture(sample: "Sample", rng: "Generator") -> Fits:
    from apportion.joints.learned.mixtures import mixtures

    return mixtures(sample, rng)


def _directed(sample: "Sample", rng: "Generator") -> Fits:
    from apportion.joints.learned.directed.learner import Search

    yield Search(sample, rng).learned()


def _saved_directed() -> dict[str, type]:
    from apportion.joints.learned.directed.family import Family
    from apportion.joints.learned.directed.sampler import Directed

    return {"Directed": Directed, "Family": Family}


def _gaussian_copula(sample: "Sample", rng: "Generator") -> Fits:
    from apportion.joints.learned.mixtures import gaussian_copula

    return gaussian_copula(sample, rng)


def _vine(sample: "Sample", rng: "Generator") -> Fits:
    from apportion.joints.learned.vine import vines

    return vines(sample, rng)


def _independent(sample: "Sample", rng: "Generator") -> Fits:
    from apportion.joints.learned.independence import marginals

    return marginals(sample, rng)


def _network(strategy: Strategy, sample: "Sample", rng: "Generator") -> Fits:
    from apportion.joints.learned.neural.learner import learn

    yield learn(strategy, sample, rng)


def _saved_networks() -> dict[str, type]:
    from apportion.joints.learned.neural import autoregressive, diffusion, learner

    return {
        "AnyOrder": autoregressive.AnyOrder,
        "MaskedDiffusion": diffusion.MaskedDiffusion,
        "RePaint": diffusion.RePaint,
        "Borrowing": learner.WithRosenblattMap,
        "Lender": learner.RosenblattMaps,
    }


# Saved names are looked up in this order. The networks come last, so that no other fit imports JAX.
SAMPLERS = {
    "auto": Registration(_auto),
    "mixture": Registration(_mixture),
    "directed": Registration(_directed, saved=_saved_directed),
    "gaussian-copula": Registration(_gaussian_copula),
    "vine": Registration(_vine),
    "independent": Registration(_independent),
    "autoregressive": Registration(partial(_network, Autoregressive()), settings=Autoregressive, saved=_saved_networks),
    "diffusion": Registration(partial(_network, Diffusion()), settings=Diffusion, saved=_saved_networks),
}


def known_method(method: Any) -> Method:
    if isinstance(method, Strategy) or (isinstance(method, str) and method in SAMPLERS):
        return method
    classes = " or ".join(f"`{own.settings.__name__}(...)`" for own in SAMPLERS.values() if own.settings)
    raise InputError(f"There is no sampler {method!r}. Choose from: {', '.join(SAMPLERS)}; or pass {classes}.")


def learner_of(method: Method) -> Learner:
    return SAMPLERS[method].learn if isinstance(method, str) else partial(_network, method)
