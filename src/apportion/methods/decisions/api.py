"""`value_of_information`: its arguments, and the runs that it asks for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints, Seed
from apportion.draws.sample import Sample
from apportion.errors import InputError, as_whole
from apportion.intervals import dominated
from apportion.joints.rules import Constraint
from apportion.joints.sampler import Sampler
from apportion.methods.decisions.estimation import Estimation
from apportion.methods.decisions.options import Options, Prices, positive
from apportion.methods.decisions.result import ValueOfInformation
from apportion.methods.decisions.studies import Simulate, Study, as_studies
from apportion.models import ModelLike
from apportion.names import Patterns, list_names
from apportion.randomness import repeatable
from apportion.report.findings import NUMBERS
from apportion.study.groups import Groups, as_sets
from apportion.study.intake import require_one
from apportion.study.loop import Loop, Steps
from apportion.study.method import method
from apportion.study.outputs import Failures
from apportion.study.sampling import Supply
from apportion.wording import percent

_LEAST_RUNS = 32
_TRIAL_ROWS = 97  # to try each study on before any run; a prime, unlikely to be the size of its data
_ROUNDS = (1_024, 4_096, 16_384)  # with no budget
_ENOUGH = 0.001  # of the gains' spread: the runs' standard error is then about 0.25% of a typical EVPI
_MOST_NOISE = 1e-6  # of an output's variance, most of which may cancel between options
_MUCH_UNEXPLAINED = 0.2  # of the EVPI; a surrogate of a model with steps can miss half as much
_MOST_YEARS = 1_000


@method()
def value_of_information(
    loop: Loop,
    /,
    inputs: Any,
    model: ModelLike | None = None,
    *,
    outputs: Any = None,
    select: Patterns | None = None,
    sets: Groups | None = None,
    studies: Mapping[str, Simulate] | None = None,
    wtp_threshold: float | None = None,
    willingness_to_pay: Sequence[float] | float | None = None,
    costs: Patterns | None = None,
    effects: Patterns | None = None,
    population: float | None = None,
    years: int = 1,
    discount: float = 0.0,
    simulations: int | None = None,
    budget: int | None = None,
    constraint: Constraint | None = None,
    failures: Failures = "stop",
    rng: Seed = None,
    progress: bool | None = None,
) -> Steps[ValueOfInformation]:
    """Which option is best, the chance that it is not, and what it is worth to learn more before choosing.

    For net benefits B_k, `evpi` is E max_k B_k - max_k E B_k. `evppi` has E(B_k given an input or a set) in the first
    term, and `evsi` has E(B_k given a study's data). All are in the units of the net benefit, for one decision.

    Args:
        inputs: a joint distribution, or draws.
        model: gives each option's net benefit, the more the better; or, with a price, its cost and its effect.
        outputs: in place of a model, those outputs at the draws, or the names of their columns.
        select: as in `analyze`.
        sets: inputs that would be learned together, by name. Sets may overlap.
        studies: by name, functions `simulate(x, rng)` that give a study's data, or summaries of them, for each row of
            the DataFrame `x`. They cost no model runs.
        wtp_threshold: the willingness to pay for a unit of effect that the report is about. Alone, it gives curves
            from 0 to twice itself.
        willingness_to_pay: the amounts along the curves. With no threshold, the report is about the middle one.
        costs: the outputs that are costs; by default, those with "cost" in their names.
        effects: likewise, with "effect" or "QALY". An option's cost and effect are named alike, as in `cost_new` and
            `effect_new`.
        population: how many the decision affects, each year. Values are then also given for all of them.
        years: for how long it stands.
        discount: the yearly rate, such as 0.035, from the second year on.
        simulations: the most data sets to simulate for a study, in place of 524,288. Lower it for a slow one.
        budget: the most model runs. With none, from 1,024 to 16,384, until more would narrow the intervals little.
        constraint: as in `analyze`.
        failures: "stop" when the model gives NaN or infinity, or "drop" such runs.
        rng: a seed or generator.
        progress: whether to show a progress bar; by default, on a terminal or in a notebook.
    """
    require_one(model, outputs)
    prices, people = Prices.of(willingness_to_pay, wtp_threshold), _people(population, years, discount)
    if prices is None and (costs is not None or effects is not None):
        raise InputError("`costs` and `effects` need a `wtp_threshold` or a `willingness_to_pay`.")
    supply = Supply(loop, inputs, outputs, constraint)
    members = as_sets(supply.names, sets)
    trial = supply.spaced(_TRIAL_ROWS, loop.stream("trial"))
    proposed = as_studies(studies, supply.joint, trial.rows, simulations)

    def estimated(runs: Sample, source: Sample | Sampler | None = None, stochastic: bool | None = None) -> Estimation:
        options = Options.of(loop.outputs, prices, costs, effects).with_peaks(np.average(runs.values, 0, runs.weights))
        return Estimation(supply.joint, options, runs, source, stochastic, loop.seed)

    if outputs is None:
        estimation = yield from _in_rounds(loop, supply, estimated)
    else:
        estimation = estimated((yield from supply.evaluated(trial, _LEAST_RUNS)))
    with repeatable():
        values, notes = _table(estimation, members, proposed), tuple(_notes(estimation, loop))
    return ValueOfInformation(
        values=values,
        wtp_threshold=None if prices is None else prices.threshold,
        people=people,
        sets={name: tuple(supply.names[j] for j in columns) for name, columns in members.items()},
        notes=(*supply.notes, *notes),
        method=_method(estimation),
        files=supply.joint.files,
        **loop.provenance,
    )


def _people(population: float | None, years: int, discount: float) -> float | None:
    """The number of decisions in all, discounted."""
    years, discount = as_whole("years", years, least=1, most=_MOST_YEARS), positive("discount", discount, or_zero=True)
    if discount >= 1:
        raise InputError(f"`discount` is a yearly rate, such as 0.035 for 3.5%; got {discount:g}.")
    if population is None:
        if years > 1 or discount:
            raise InputError("`years` and `discount` scale the values to a `population`. Give that too.")
        return None
    return positive("population", population) * float(np.sum((1 + discount) ** -np.arange(years, dtype=float)))


def _in_rounds(loop: Loop, supply: Supply, estimated: Callable[..., Estimation]) -> Steps[Estimation]:
    """Each round's rows begin with those of the last."""
    allowed = loop.allowance(_LEAST_RUNS)
    counts = _ROUNDS if allowed is None else (min(allowed, supply.most_rows),)
    if supply.draws is not None:
        counts = counts[-1:]  # the number of draws limits the study, so each is worth running
    values: list[Floats] = []
    for count in counts:
        sample = supply.quasi_random(count, loop.stream("runs"))
        values.append((yield from loop.run(supply.frame(sample).iloc[sum(map(len, values)) :].reset_index(drop=True))))
        sample = sample.with_values(np.vstack(values))
        stochastic = None if np.isnan(loop.noise).all() else bool((loop.noise > _MOST_NOISE).any())
        if loop.failed:  # a surrogate would answer where the model does not
            estimation = estimated(supply.successes(sample, _LEAST_RUNS), stochastic=stochastic)
            continue
        estimation = estimated(*_with_source(supply, sample), stochastic=stochastic)
        with repeatable():
            if count == counts[-1] or estimation.decision.prospects.missed <= _ENOUGH:
                break
    if loop.failed:
        supply.notes.append(f"{supply.failure(sample)} They were dropped.")
    return estimation


def _with_source(supply: Supply, runs: Sample) -> tuple[Sample, Sample | Sampler | None]:
    """The runs, and where more rows can come from."""
    if (draws := supply.draws) is None:
        return runs, supply.joint.sampler
    segments = draws.segments[pd.Index(draws.sources).get_indexer(pd.Index(runs.sources))]
    return replace(runs, segments=segments, clusters=draws.clusters), draws if len(runs) < len(draws) else None


def _table(estimation: Estimation, sets: Mapping[str, Ints], studies: Mapping[str, Study]) -> pd.DataFrame:
    found: dict[tuple[str, str, str], Floats] = {}
    for measure, interval in estimation.of_options().items():
        each = np.broadcast_to(interval, (3, *estimation.decision.worth.shape[:2])).swapaxes(0, 1)
        found |= {(name, "", measure): own for name, own in zip(estimation.options.names, each, strict=True)}
    found |= {("", "", measure): np.array(own) for measure, own in estimation.of_decision().items()}
    for measure, named in estimation.of_learning(sets, studies).items():
        found |= {("", name, measure): np.array(own) for name, own in named.items()}
    numbers, prices = np.transpose(list(found.values()), (2, 0, 1)), estimation.options.prices
    table = pd.DataFrame(list(found) * len(numbers), columns=["output", "input", "measure"])
    table[NUMBERS] = numbers.reshape(-1, 3) + 0.0  # with no negative zeros
    return table if prices is None else table.assign(willingness_to_pay=np.repeat(prices.amounts, len(found)))


def _notes(estimation: Estimation, loop: Loop) -> Iterator[str]:
    options, values = estimation.options, estimation.decision.prospects.values
    if unused := [name for name, own in zip(loop.outputs, options.reading, strict=True) if not own.any()]:
        yield f"Left out {list_names(unused)}, which are neither costs nor effects."
    if loop.failed:
        yield "The values hold given that the model succeeds."
    if estimation.stochastic:
        yield (
            "The model is stochastic. Its own noise cannot be learned, so the EVPI is that of all the inputs, and the "
            "chances are those of the mean outputs. More simulated individuals in each run would narrow them. If it "
            "is not stochastic, check that it keeps the order of its rows and treats each by itself."
        )
    if estimation.stochastic is None and estimation.unexplained > _MUCH_UNEXPLAINED:
        yield (
            f"No fitted function of these inputs recovers the last {percent(estimation.unexplained)} of the EVPI. If "
            "that is a stochastic model's noise, and not a missing input or too few rows, the EVPI and the chance of "
            "a wrong choice are too high. A set of all the inputs gives the value without it."
        )
    if dominated(values, estimation.decision.prospects.weights).any():
        yield "A few extreme runs carry the net benefits, so the values may be too low. Check the inputs' far tails."


def _method(estimation: Estimation) -> str:
    runs, base = len(estimation.runs), estimation.base
    source = f"from {runs:,} runs"
    if base is not None:
        source = (
            f"from a surrogate at {len(base):,} rows of the inputs, corrected by its cross-fitted errors on {runs:,} "
            "runs (Chernozhukov and others 2018)"
        )
    sharpened = (
        " Inputs that showed no dependence were also recombined, to refine the estimates within their intervals."
    )
    return (
        f"The value of information was computed {source}. Expected net benefits, given inputs or a study's data, were "
        "fitted by penalised splines (Strong, Oakley and Brennan 2014), and each value is the mean gain from choosing "
        "by them. The 95% intervals come from a jackknife over blocks of rows, widened for the error of that fit."
        f"{sharpened * (estimation.recombined is not None)}"
    )
