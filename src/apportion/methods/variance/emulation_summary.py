"""The result of a study that rests on an emulator: how well that predicts, what it leaves open, and every run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from apportion.arrays import Floats, evenly_spaced
from apportion.methods.variance.emulation import Emulation
from apportion.methods.variance.emulator_planning import EmulatorRuns
from apportion.methods.variance.further import widened
from apportion.methods.variance.given_runs import describe
from apportion.methods.variance.summary import delta, findings, inputs_text
from apportion.names import count_of
from apportion.randomness import stream
from apportion.results.prediction import ranges
from apportion.results.result import Result
from apportion.results.tabulate import tabulate
from apportion.study.outputs import describe_failures
from apportion.surrogates.emulator import Emulator

_DELTA_ROWS, _DELTA_PAIRS, _DELTA_DRAWS = 4_096, 120, (2, 8)  # fewer draws as the pairs of input and output grow
_MOST_SHOWN = 24  # outputs whose held-out predictions are kept
_RATES = (0.5, 2.5)  # an index's error falls with the runs no slower than Monte Carlo's, and seldom faster than this
_MOSTLY = 0.87  # of a width: the rest then adds, in quadrature, less than half of it


def summarise_emulation(runs: EmulatorRuns, emulation: Emulation | None) -> Result:
    """`emulation` is None when every output is constant."""
    problem, log = runs.problem, runs.log
    if emulation is None:
        points = problem.source.points(0, len(runs.usable[0]) + problem.source.segment_count * 3)
        constant = replace(log, points=points.completed(runs.usable[1][[0] * len(points)]))
        found = findings(problem, constant, None, real_runs=len(runs.usable[0]))
        found.update(notes=[*on_the_runs(runs), *found["notes"]], details=runs_table(runs))
        return tabulate(**found)
    emulator = emulation.emulator
    measures = tuple(name for name in problem.settings.measures if name != "delta" or not problem.wants_delta)
    exact = emulation.assessment.problem
    asked = replace(exact, settings=replace(problem.settings, measures=measures))
    found = findings(asked, emulation.log, emulation, _method_text(emulation), len(emulator.rows))
    if problem.wants_delta:
        found["measures"]["delta"] = _delta(emulation)
    found["columns"] |= _columns(emulation)
    if emulation.noisy.any():
        found["columns"] |= ranges(_with_noise(emulation, found["rows"]), found["weights"])
    found["doubts"] = [
        "The emulator is too unsure of it. Make more runs." if mostly else doubt
        for mostly, doubt in zip(np.isfinite(found["columns"]["runs_to_halve"]), found["doubts"], strict=True)
    ]
    found["details"].pop("convergence")  # of the integration alone, which would look better than it is
    found["details"] |= runs_table(runs) | {"held_out": _held_out(emulator)}
    notes = [*_on_the_emulator(emulation, found["columns"]["runs_to_halve"]), *on_the_runs(runs), *found["notes"]]
    found.update(notes=notes, emulator=emulator)
    return tabulate(**found)


def _columns(emulation: Emulation) -> dict[str, Any]:
    fit, scaling, asked = emulation.assessment.fit, emulation.emulator.scaling, emulation.runs.problem.settings.measures
    noise = np.median(emulation.noise, axis=0) * emulation.noisy
    sd = fit.spread * np.sqrt(emulation.assessment.variance.mean(axis=0) / np.maximum(1 - noise, 1e-6))
    missed = emulation.emulator.missed * np.square(scaling.spread / np.maximum(sd, 1e-300))
    names = [name for name in emulation.indices if name in asked]
    own = np.max([emulation.emulator_doubt[name].clip(max=1) for name in names], axis=(0, 1))
    whole = np.max([emulation.indices[name].high - emulation.indices[name].low for name in names], axis=(0, 1))
    rate = emulation.emulator.process.learning_rate(emulation.assessment.held_out.rows[:500]).clip(*_RATES)
    more = np.ceil(len(emulation.emulator.rows) * (2 ** (1 / np.where(emulation.noisy, _RATES[0], rate)) - 1))
    columns = {
        "emulator_error": missed.clip(max=1),
        "surrogate_error": (missed - noise).clip(0, 1),
        "runs_to_halve": np.where((own > _MOSTLY * whole) | bool(emulation.gaps), more, np.nan),
    }
    return {name: widened(own[None], fit.live)[0] for name, own in columns.items()} | {
        "sd": np.nan_to_num(widened(sd[None], fit.live)[0])
    }


def _with_noise(emulation: Emulation, rows: Floats) -> Floats:
    """Outputs as the model itself would give them, which range more widely than the emulator's means."""
    emulator, rng = emulation.emulator, stream(emulation.runs.problem.settings.seed, "ranges")
    draws, means = emulator.process.draws(1, rng), emulator.process(rows)
    noise = np.sqrt(draws.noise(draws(rows))[:, 0]) * rng.standard_normal(means.shape)
    return emulator.restored(means + noise * emulation.noisy)


def _delta(emulation: Emulation) -> Floats:
    """Of the emulator's mean, widened by how far that of a posterior draw lies from it."""
    problem, emulator = emulation.assessment.problem, emulation.emulator
    points, rng = (
        emulation.log.known[np.arange(len(emulation.log.known)) < _DELTA_ROWS],
        stream(problem.settings.seed, "noise"),
    )
    count = int(np.clip(_DELTA_PAIRS // (points.rows.shape[1] * len(emulator.process.errors)), *_DELTA_DRAWS))
    draws = emulator.process.draws(count, rng)
    values = draws(points.rows)
    noise = np.sqrt(draws.noise(values)) * rng.standard_normal(values.shape, np.float32)
    picks = np.linspace(0, draws.count - 1, count).astype(int)
    typical = emulator.process(points.rows) + noise[:, rng.integers(draws.count)] * emulation.noisy
    mean, *others = (
        delta(problem, replace(points, outputs=emulator.restored(own)), emulator.scaling.live)
        for own in (typical, *(values + noise).swapaxes(0, 1)[picks])
    )
    reach = emulation.reach * np.sqrt(
        (1 + 2 / count) * np.mean([np.square(own[0] - mean[0]) for own in others], axis=0)
    )
    return (mean + np.stack([0 * reach, -reach, reach])).clip(0, 1)


def runs_table(runs: EmulatorRuns) -> dict[str, pd.DataFrame]:
    rows, values = runs.tried
    inputs = runs.problem.joint.frame(rows)
    names = [f"{name}_output" if name in inputs else name for name in runs.log.output_names]
    return {"runs": pd.concat([inputs, pd.DataFrame(values, columns=names)], axis=1)}


def _held_out(emulator: Emulator) -> pd.DataFrame:
    live = np.array(emulator.outputs, object)[emulator.scaling.live]
    table = emulator.held_out().rename(columns={"row": "run"})
    shown = live[evenly_spaced(len(live), _MOST_SHOWN)]
    return table[table["output"].isin(shown)].reset_index(drop=True)


def _on_the_emulator(emulation: Emulation, more: Floats) -> Iterator[str]:
    emulator = emulation.emulator
    if emulation.gaps:
        yield describe(emulation.gaps)
    elif np.isfinite(more).any():
        yield f"About {float(f'{np.nanmax(more):.2g}'):,.0f} more runs would halve the widest interval."
    else:
        limit = "draws" if emulation.runs.problem.learned else "integration"
        yield f"More runs would not halve the widest interval, which owes much of its width to the {limit}."
    if not emulator.fitted.all():
        yield f"The emulator was fitted to {emulator.fitted.sum():,} of the runs, and tested on all the others."


def on_the_runs(runs: EmulatorRuns) -> Iterator[str]:
    (rows, values), log = runs.tried, runs.log
    failed = np.isnan(values).any(axis=1)
    if twice := int((~failed).sum() - len(runs.usable[0])):
        yield f"{count_of(twice, 'run')} repeated the inputs and outputs of another, and counted once."
    if failed.any():
        yield (
            f"{describe_failures(runs.problem.joint.frame(rows), log.output_names, values)} They were dropped, and "
            "the emulator stands in for them. So the indices hold for the whole distribution, as if no run had failed."
        )


def _method_text(emulation: Emulation) -> str:
    problem, log = emulation.runs.problem, emulation.runs.log
    chosen = " Runs were chosen to lessen its integrated mean squared error (Sacks et al. 1989)." * bool(log.runs)
    return (
        f"{inputs_text(emulation, log.description)} The indices{', delta among them,' * problem.wants_delta} are those "
        "of a Gaussian-process emulator, whose scales, trend and smoothness were learned from the runs."
        f"{chosen} The 95% intervals hold the spread of the indices over functions drawn from its posterior (Le "
        "Gratiet, Cannamela and Iooss 2014), calibrated on leave-one-out predictions, and the error of integrating it"
        f"{' over the draws and the learned distribution' * problem.learned}."
    )
