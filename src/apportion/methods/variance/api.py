"""The public functions for variance-based indices."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from apportion.arrays import Seed
from apportion.errors import require_options
from apportion.joints.rules import Constraint, LogDensity
from apportion.methods.variance.double_loop import Estimator
from apportion.methods.variance.problem import MEASURES, SHAPLEY, SOBOL, SurrogateKind
from apportion.methods.variance.study import Study
from apportion.models import ModelLike, as_model
from apportion.results.result import Result
from apportion.study.groups import Groups
from apportion.study.intake import inputs_and_outputs
from apportion.study.outputs import Failures


class Options(TypedDict, total=False):
    outputs: Any
    budget: int | None
    groups: Groups | None
    sampler: Any
    surrogate: SurrogateKind
    log_density: LogDensity | None
    fewest_rounds: bool
    constraint: Constraint | None
    failures: Failures
    threshold: float
    rng: Seed


def analyze(
    inputs: Any, model: ModelLike | None = None, *, progress: bool | None = None, **options: Unpack[Options]
) -> Result:
    """Which inputs drive each output: Shapley effects, the four Sobol' indices and delta, with 95% intervals.

    Args:
        inputs: a joint distribution, or draws: a `Draws`, a DataFrame, an array, an ArviZ or xarray object.
        model: takes a DataFrame with one row per run, and returns an array, a Series, a dict or a DataFrame with one
            row per run. `Model` adapts other functions and sets workers.
        outputs: in place of a model, its outputs at the draws, or the names or pattern of the columns that hold them.
        budget: the most rows that the model is given. The study stops sooner, and stops by itself without one, when
            more runs would no longer narrow the intervals much.
        groups: names for sets of inputs that are to count as one, such as {"rates": ["k1", "k2"], "theta": "theta*"}.
        sampler: how to learn the distribution from draws; a method of `fit`.
        log_density: takes a DataFrame and gives the unnormalised log density that the draws came from. Importance
            weights then remove the learned distribution's bias. It is called on about a million rows, in batches.
        surrogate: "joint" learns inputs and outputs as one distribution and generates outputs from it (Wang 2026).
        fewest_rounds: plan as much of the budget as possible at once, as `apportion design` does.
        constraint: takes a DataFrame and says which rows are possible. The model is given no others.
        failures: "stop" when the model gives NaN or infinity on a row of your own distribution, or "drop" such rows
            and report the indices given that it succeeds.
        threshold: an input is called influential when any of its indices exceeds this.
        rng: a seed or generator. The same one gives the same numbers for any worker count and batch size.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    require_options("analyze", options, Options.__annotations__)
    return _finish(inputs, model, MEASURES, None, progress, options)


def shapley(
    inputs: Any,
    model: ModelLike | None = None,
    *,
    estimator: Estimator | None = None,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> Result:
    """Each input's fair share of the variance, with `first_full` and `total_independent` beside it.

    The Shapley effect is the mean, over orderings of the inputs, of the rise in E Var(Y | the others) when the input
    joins those before it, over Var Y (Owen 2014). The effects sum to 1.

    `estimator` swaps the default for `Permutations(...)` or `AllSubsets(...)`. The other arguments are `analyze`'s.
    """
    require_options("shapley", options, Options.__annotations__)
    return _finish(inputs, model, SHAPLEY, estimator, progress, options)


def sobol(
    inputs: Any, model: ModelLike | None = None, *, progress: bool | None = None, **options: Unpack[Options]
) -> Result:
    """The four Sobol' indices of dependent inputs (Mara, Tarantola and Annoni 2015). The arguments are `analyze`'s.

    `first_full` and `total_full` include what an input shares with the others; `first_independent` and
    `total_independent` leave it out. Only `total_full` can depend on the order of the columns.

    For a stated distribution of independent inputs these are the classical first-order and total indices, and come
    from `two_matrix`, with the second-order indices in `details["pairs"]`.
    """
    from apportion.methods.independent.two_matrix import independent_sobol

    require_options("sobol", options, Options.__annotations__)
    if (found := independent_sobol(inputs, model, progress, options)) is not None:
        return found
    return _finish(inputs, model, SOBOL, None, progress, options)


def _finish(
    inputs: Any,
    model: ModelLike | None,
    measures: Sequence[str],
    estimator: Estimator | None,
    progress: bool | None,
    options: Options,
) -> Result:
    inputs, options["outputs"] = inputs_and_outputs(inputs, model, options.get("outputs"))
    runner = None if model is None else as_model(model)
    study = Study(inputs, measures=measures, estimator=estimator, **options)
    return study.result() if runner is None else study.run(runner, progress=progress)
