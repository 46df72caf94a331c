"""The public functions for variance-based indices."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from apportion.arrays import Seed
from apportion.errors import InputError
from apportion.joints.rules import Constraint, LogDensity
from apportion.methods.variance.double_loop import Estimator
from apportion.methods.variance.events.levels import Levels
from apportion.methods.variance.problem import (
    INTERACTIONS,
    MEASURES,
    PROPORTIONAL,
    ROUND_SIZE,
    SHAPLEY,
    SOBOL,
    SurrogateKind,
)
from apportion.methods.variance.study import Study
from apportion.models import ModelLike
from apportion.names import Patterns
from apportion.results.result import Result
from apportion.study.groups import Groups
from apportion.study.intake import THRESHOLD, require_one
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.outputs import Failures
from apportion.surrogates.emulator import Emulator


@method(study=partial(Study))
def analyze(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    runs: Any = None,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    above: Levels | None = None,
    below: Levels | None = None,
    groups: Groups | None = None,
    sets: Groups | None = None,
    fixing_loss: float | None = None,
    sampler: Any = "auto",
    surrogate: SurrogateKind = "auto",
    log_density: LogDensity | None = None,
    fewest_rounds: bool = False,
    round_size: int = ROUND_SIZE,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """Which inputs drive each output: Shapley effects, the four Sobol' indices and delta, with 95% intervals.

    Args:
        inputs: a joint distribution, or draws: a `Draws`, a DataFrame, an array, an ArviZ or xarray object.
        model: takes a DataFrame with one row per run, and returns an array, a Series, a dict or a DataFrame with one
            row per run. `Model` adapts other functions and sets workers.
        runs: a table, or its file, of runs already made by any design, with a column for each input. An emulator is
            fitted to them. `outputs` then belong to these rows, and are by default their other columns. With a model
            and a budget, more runs are added.
        outputs: in place of a model, its outputs at the draws, or the names or pattern of the columns that hold
            them. A fit's variables are found in any of its groups.
        select: the columns of the draws that are inputs, by name or pattern. By default all but the sampler's own.
        budget: the most rows that the model is given. The study stops sooner, and stops by itself without one, when
            more runs would no longer narrow the intervals much. Below 100 and 10 for each input, the indices rest on
            an emulator; the least is 10, and 2 for each input.
        above: a level such as 54.25, a quantile such as "99%", or a mapping from some outputs to those. The result then
            holds the `probability` that the output exceeds it, and the indices of whether it does.
        below: the same for falling short of a level.
        groups: names for sets of inputs that are to count as one, such as {"rates": ["k1", "k2"], "theta": "theta*"}.
            A list of vectors' names, such as ["z"], makes each one input.
        sets: names for sets of inputs, written as `groups` are, that get rows of their own beside the inputs': their
            `first_full`, `total_independent` and `delta`. They may overlap, and cost no model runs.
        fixing_loss: to name the largest set of inputs that can be fixed together, the share of each output's variance
            that this may change it by, in mean square.
        sampler: how to learn the distribution from draws; a method of `fit`.
        log_density: takes a DataFrame and gives the unnormalised log density that the draws came from. Quadrature
            and importance weights then remove the sampler's bias. It is called on a few million rows, in batches.
        surrogate: "joint" learns inputs and outputs as one distribution and generates outputs from it (Wang 2026).
            "gaussian-process" rests on an emulator at any budget, and spends up to 2,000 runs of it.
        fewest_rounds: plan as much of the budget as possible at once, as `apportion design` does.
        round_size: the fewest runs in a round for an emulator. Raise it to fill more workers.
        constraint: takes a DataFrame and says which rows are possible. The model is given no others.
        failures: "stop" when the model gives NaN or infinity on a row of your own distribution, or "drop" such rows
            and report the indices given that it succeeds.
        threshold: an input is called influential when any of its indices exceeds this.
        rng: a seed or generator. The same one gives the same numbers for any worker count and batch size.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    return _steps(MEASURES, **locals())


@method(study=partial(Study, measures=SHAPLEY))
def shapley(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    runs: Any = None,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    above: Levels | None = None,
    below: Levels | None = None,
    groups: Groups | None = None,
    sets: Groups | None = None,
    fixing_loss: float | None = None,
    estimator: Estimator | None = None,
    sampler: Any = "auto",
    surrogate: SurrogateKind = "auto",
    log_density: LogDensity | None = None,
    fewest_rounds: bool = False,
    round_size: int = ROUND_SIZE,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """Each input's fair share of the variance, with `first_full` and `total_independent` beside it.

    The Shapley effect is the mean, over orderings of the inputs, of the rise in E Var(Y | the others) when the input
    joins those before it, over Var Y (Owen 2014). The effects sum to 1.

    `estimator` swaps the default for `Permutations(...)` or `AllSubsets(...)`. The other arguments are `analyze`'s.
    """
    return _steps(SHAPLEY, **locals())


@method(study=partial(Study, measures=SOBOL))
def sobol(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    runs: Any = None,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    above: Levels | None = None,
    below: Levels | None = None,
    groups: Groups | None = None,
    sets: Groups | None = None,
    fixing_loss: float | None = None,
    sampler: Any = "auto",
    surrogate: SurrogateKind = "auto",
    log_density: LogDensity | None = None,
    fewest_rounds: bool = False,
    round_size: int = ROUND_SIZE,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """The four Sobol' indices of dependent inputs (Mara, Tarantola and Annoni 2015). The arguments are `analyze`'s.

    `first_full` and `total_full` include what an input shares with the others; `first_independent` and
    `total_independent` leave it out. Only `total_full` can depend on the order of the columns.

    For a stated distribution of independent inputs these are the classical first-order and total indices, and come
    from `two_matrix`, with the second-order indices in `details["pairs"]`.
    """
    options = dict(locals())
    given = any(
        option is not None for option in (runs, outputs, above, below, log_density, constraint, sets, fixing_loss)
    )
    if not given and (sampler, surrogate, failures, fewest_rounds) == ("auto", "auto", "stop", False):
        from apportion.methods.independent.two_matrix import independent_sobol

        if (steps := independent_sobol(loop, inputs, groups, threshold)) is not None:
            return steps
    return _steps(SOBOL, **options)


@method(study=partial(Study, measures=PROPORTIONAL))
def proportional(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    runs: Any = None,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    groups: Groups | None = None,
    sets: Groups | None = None,
    fixing_loss: float | None = None,
    sampler: Any = "auto",
    surrogate: SurrogateKind = "auto",
    log_density: LogDensity | None = None,
    fewest_rounds: bool = False,
    round_size: int = ROUND_SIZE,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """Fair shares of the variance that give nothing to an input that the model ignores, however it correlates.

    They are the proportional marginal effects of Herin and others (2024), and sum to 1. Dependent inputs divide what
    they share in proportion to what each adds to the rest, where Shapley effects divide it evenly.
    `first_full` and `total_independent` come with them. The arguments are `analyze`'s.
    """
    return _steps(PROPORTIONAL, **locals())


@method(study=partial(Study, measures=INTERACTIONS))
def interactions(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    runs: Any = None,
    outputs: Any = None,
    select: Patterns | None = None,
    budget: int | None = None,
    sets: Groups | None = None,
    fixing_loss: float | None = None,
    sampler: Any = "auto",
    surrogate: SurrogateKind = "auto",
    log_density: LogDensity | None = None,
    fewest_rounds: bool = False,
    round_size: int = ROUND_SIZE,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    threshold: float = THRESHOLD,
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[Result]:
    """How much of the variance is interaction, as against correlated effects that cancel, and between which inputs.

    `nonadditive` is the share that the best sum of one-input functions leaves, under the inputs' joint distribution.
    `pair` is the share that adding a function of two inputs to that sum recovers. `first_full` and `total_independent`
    come with them. The arguments are `analyze`'s.
    """
    return _steps(INTERACTIONS, **locals())


def emulate(inputs: Any, runs: Any, outputs: Any = None, *, failures: Failures = "stop", rng: Seed = None) -> Emulator:
    """A Gaussian process fitted to `runs`, for predictions with intervals. The arguments are `analyze`'s."""
    return Study(inputs, runs=runs, outputs=outputs, failures=failures, rng=rng).emulator()


def _steps(
    measures: Sequence[str], loop: Loop, inputs: Any, model: Any, outputs: Any, progress: Any, **options: Any
) -> Steps[Result]:
    if options["runs"] is None:
        require_one(model, outputs)
    elif model is not None and options["budget"] is None:
        raise InputError("With `runs` and a model, give a `budget`: the most runs to add to them.")
    options["rng"] = loop.seed
    study = Study(inputs, outputs=outputs, measures=measures, **options)
    study.checks = loop.spare != 0
    return study.steps()
