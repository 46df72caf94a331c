"""The settings of the neural samplers."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal, final

from apportion.errors import InputError, require_choice, require_whole

Head = Literal["mixture", "gaussian"]
Conditioning = Literal["masks", "repaint"]


class DivergedError(InputError):
    """Training failed at every learning rate tried."""


@dataclass(frozen=True, kw_only=True)
class Strategy:
    """What every neural sampler can be told.

    Attributes:
        width: the units in each hidden layer: unless given, 64, or 128 for a block of more than 10 inputs.
        depth: the number of hidden layers: unless given, 3, or 2 for such a block.
        adapt: whether to choose each input's scale, and give each independent block of inputs its own network.
            Without it one network sees all the inputs, standardised, as in Wang 2026.
        rate: the learning rate. A run that diverges is retried with a smaller one.
        most_steps: a cap on each network's training steps. Held-out draws stop training sooner if it no longer helps.
    """

    width: int | None = None
    depth: int | None = None
    adapt: bool = True
    rate: float = 0.01
    most_steps: int | None = None

    def __post_init__(self) -> None:
        require_whole("width", self.width, least=1, most=1_024)
        require_whole("depth", self.depth, least=1, most=12)
        require_whole("most_steps", self.most_steps, least=100)
        if not isinstance(self.adapt, bool):
            raise InputError(f"`adapt` must be True or False; got {self.adapt!r}.")
        if not (isinstance(self.rate, Real) and 0 < self.rate < math.inf):
            raise InputError(f"`rate` must be a positive number; got {self.rate!r}.")


@final
@dataclass(frozen=True)
class Autoregressive(Strategy):
    """One masked network gives each input's distribution given any others, and so a Rosenblatt map for every order.

    Attributes:
        head: the form of each such distribution: a "mixture" of Gaussians, or one "gaussian" as in Wang 2026.
    """

    head: Head = "mixture"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("head", self.head, Head)


@final
@dataclass(frozen=True)
class Diffusion(Strategy):
    """A network turns noise into the redrawn inputs, step by step.

    Attributes:
        conditioning: "masks" trains on random sets of kept inputs, and draws the rest in a few long steps.
            "repaint" trains a denoising diffusion model (DDPM) on whole rows, and pastes the kept inputs in at every
            step (Lugmayr et al. 2022), as in Wang 2026.
        steps: from noise to a draw: unless given, 4 to 8 for "masks", by the size of the block, and 100 for "repaint".
        resampling: how often RePaint repeats each step: 5 times, unless given.
    """

    conditioning: Conditioning = "masks"
    _: KW_ONLY
    steps: int | None = None
    resampling: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("conditioning", self.conditioning, Conditioning)
        require_whole("steps", self.steps, least=2, most=10_000)
        if self.resampling is not None:
            require_whole("resampling", self.resampling, least=1, most=1_000)
            if self.conditioning != "repaint":
                raise InputError('`resampling` belongs to RePaint. Pass conditioning="repaint", or leave it out.')
