"""SBML models, simulated by libRoadRunner."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, final

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from apportion.arrays import Floats
from apportion.errors import InputError, ModelError
from apportion.names import Patterns, list_names, match_names, quote, suggestion

_MOST_STEPS = 200_000


class _Simulation(NamedTuple):
    """The rewritten document, and the ids in it of the initial values' parameters, the outputs and `add_switch`'s."""

    document: str
    starts: tuple[tuple[str, str], ...]
    outputs: tuple[str, ...]
    switch: str | None
    tolerances: tuple[float, float]


@final
@dataclass(frozen=True, eq=False, repr=False)
class SbmlModel:
    """A function from a table of inputs to a table of outputs, as `sbml` makes it. It holds only text and numbers.

    Attributes:
        parameters: The value of each parameter that can be an input, local ones included.
        initial_values: The same for the species' initial values and the compartments' sizes.
        outputs: What is reported at each of the `times`.
        computed: What the model works out for itself, and so cannot be an input.
    """

    simulation: _Simulation
    parameters: dict[str, float]
    initial_values: dict[str, float]
    outputs: tuple[str, ...]
    times: tuple[float, ...]
    computed: tuple[str, ...]
    ignore: tuple[str, ...]

    def __call__(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """A row for each row of `inputs`, and a column `name[t=time]` for each output and time. NaN marks failure."""
        names = self._varied(list(map(str, inputs.columns)))
        starts, switch = dict(self.simulation.starts), self.simulation.switch
        targets = [f"init({starts.get(name, name)})" for name in names]
        grid = self.times if self.times[0] == 0 else (0.0, *self.times)
        results = np.full((len(inputs), len(self.outputs), len(self.times)), np.nan)
        with _quiet():
            simulator = _kept_simulator(self.simulation, frozenset(names), threading.get_ident())
            for result, row in zip(results, inputs[names].to_numpy(float).tolist(), strict=True):
                if switch:  # No reset empties the queue of delayed events.
                    simulator = _simulator(self.simulation)
                try:
                    for target, value in zip(targets, row, strict=True):
                        simulator.model.setValue(target, value)
                    simulator.resetAll()  # This works out the initial assignments afresh.
                    if switch:
                        simulator.model.setValue(f"init({switch})", 1.0)
                    simulator.resetAll()  # The first still carries the last run's rounding.
                    result[:] = np.asarray(simulator.simulate(times=list(grid)))[-len(self.times) :].T
                except RuntimeError:
                    continue
        columns = [f"{name}[t={time:.10g}]" for name in self.outputs for time in self.times]
        return pd.DataFrame(results.reshape(len(inputs), len(columns)), index=inputs.index, columns=columns)

    def __repr__(self) -> str:
        return (
            f"<SBML model of {len(self.parameters)} parameters: {list_names(self.outputs)} at {len(self.times)} times>"
        )

    def _varied(self, columns: list[str]) -> list[str]:
        ignored = match_names(columns, self.ignore) if self.ignore else []
        names = [name for name in columns if name not in ignored]
        values = self.parameters | self.initial_values
        _require_settable(names, list(values), self.computed, " If the model does not use it, name it in `ignore=`.")
        if unset := [name for name, value in values.items() if np.isnan(value) and name not in names]:
            raise ModelError(
                f"The SBML model has no value for {list_names(unset)}. Give one in `fixed=`, or as an input."
            )
        return names


def sbml(
    path: str | os.PathLike[str],
    times: ArrayLike,
    outputs: str | Sequence[str] | Mapping[str, str] | None = None,
    *,
    fixed: Mapping[str, float] | None = None,
    ignore: Patterns = (),
    rtol: float = 1e-8,
    atol: float = 1e-12,
) -> SbmlModel:
    """A model for any study, from an SBML file. It needs the `sbml` extra.

    An input is named by the id of a parameter, of a compartment (its size) or of a species (its initial amount or
    concentration, whichever the file gives). The parameter `k` local to the reaction `J1` is `J1_k`, and that of the
    submodel `liver` is `liver__k`. In the outputs a species is its concentration, or its amount if it has only
    substance units, as in SBML's own formulas.

    Args:
        path: The SBML file.
        times: When to report the outputs, in increasing order. The simulation starts at 0.
        outputs: Ids, or a mapping from names to formulas such as `"100 * A / (A + B)"`, which may use
            PEtab's functions. By default, the species that change.
        fixed: Values to use in place of the file's.
        ignore: Patterns for the inputs that the model does not use, such as noise levels.
        rtol: The solver's relative tolerance.
        atol: Its absolute tolerance, as a share of each species' initial amount where that is not zero.
    """
    try:
        import libsbml
        import roadrunner  # noqa: F401

        from apportion.models import sbml_document as edit
    except ImportError as error:
        raise InputError(f"SBML models need `{error.name}`: pip install 'apportion[sbml]'") from error
    if not (0 < rtol < 1 and atol > 0):
        raise InputError(f"`rtol` and `atol` must be small positive numbers; got {rtol!r} and {atol!r}.")
    grid = _checked_times(times)
    document = edit.read_document(Path(path))
    model = document.getModel()
    formulas, computed = edit.output_formulas(model, outputs), edit.computed_ids(model)
    parameters = {name: value for name, value in edit.parameter_values(model).items() if name not in computed}
    starts = {name: value for name, value in edit.initial_values(model).items() if name not in computed}
    _require_settable(list(fixed or {}), [*parameters, *starts], computed, "")
    for name, value in (fixed or {}).items():
        (parameters if name in parameters else starts)[name] = float(value)

    for name, value in parameters.items():
        model.getParameter(name).setValue(value)
    start_ids = tuple((name, edit.add_start(model, name, value)) for name, value in starts.items())
    output_ids, switch = edit.add_outputs(model, formulas), edit.add_switch(model)
    simulation = _Simulation(libsbml.writeSBMLToString(document), start_ids, output_ids, switch, (rtol, atol))
    try:
        with _quiet():
            _simulator(simulation)
    except RuntimeError as error:
        raise InputError(f"libRoadRunner cannot simulate {path}: {error}") from error
    patterns = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    return SbmlModel(simulation, parameters, starts, tuple(formulas), tuple(grid.tolist()), computed, patterns)


def _simulator(simulation: _Simulation) -> Any:
    """A new one. libRoadRunner compiles each document only once."""
    import roadrunner

    simulator = roadrunner.RoadRunner(simulation.document)
    simulator.timeCourseSelections = list(simulation.outputs)
    simulator.integrator.relative_tolerance, simulator.integrator.absolute_tolerance = simulation.tolerances
    simulator.integrator.maximum_num_steps = _MOST_STEPS
    return simulator


@lru_cache(maxsize=32)
def _kept_simulator(simulation: _Simulation, varied: frozenset[str], thread: int) -> Any:
    """A simulator remembers the values it was given, so each set of inputs and each thread has its own."""
    return _simulator(simulation)


@contextmanager
def _quiet() -> Iterator[None]:
    """A study counts the failed runs itself, so the solver need not print each one."""
    from roadrunner import Logger

    level = Logger.getLevel()
    Logger.setLevel(Logger.LOG_FATAL)
    try:
        yield
    finally:
        Logger.setLevel(level)


def _checked_times(times: ArrayLike) -> Floats:
    try:
        grid = np.atleast_1d(np.asarray(times, dtype=float))
    except (TypeError, ValueError):
        grid = np.empty(0)
    if not (grid.ndim == 1 and grid.size and grid[0] >= 0 and 0 < grid[-1] < np.inf and (np.diff(grid) > 0).all()):
        raise InputError("`times` must be numbers that increase from 0 or later, such as `np.linspace(0, 100, 11)`.")
    return grid


def _require_settable(names: Sequence[str], settable: Sequence[str], computed: Sequence[str], remedy: str) -> None:
    for name in names:
        if name in computed:
            raise ModelError(
                f"The SBML model works out {quote(name)} by a rule or an initial assignment, so it cannot be set. "
                "Vary the parameters in its formula instead."
            )
        if name not in settable:
            local = [other for other in settable if other.endswith(f"_{name}")]
            hint = (
                f"A local parameter takes its reaction's name: {list_names(local)}."
                if local
                else suggestion(settable, name, "ids")
            )
            raise ModelError(f"The SBML model has no {quote(name)} to set. {hint}{remedy}")
