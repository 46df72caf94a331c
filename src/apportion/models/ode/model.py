"""The public face of a system of differential equations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, final

import numpy as np
import pandas as pd

from apportion.errors import InputError, ModelError
from apportion.models.ode import system
from apportion.models.ode.system import Dose, Output, System, Value
from apportion.names import list_names, suggestion

if TYPE_CHECKING:
    from apportion.models.ode.solver import Solver


@final
class Ode:
    """A model for any study, from the equations dy/dt = rhs(t, y, p). Call it on a DataFrame with a row per run.

    Every run takes its own adaptive steps in double precision, so its numbers do not depend on the other rows. A run
    that blows up, turns NaN or exceeds `max_steps` gives NaN for every output. Columns that are not `parameters` are
    ignored. The functions are compiled by JAX: write them with arithmetic and `jax.numpy`.

    Args:
        rhs: Returns a dict with each state's rate of change. It reads `y.S` and `p.beta`, or `y["S"]` and `p["beta"]`.
        initial: Each state's value at the start: a number, a parameter's name, or a function of `p`.
        parameters: The names that each run's row gives.
        span: The first and last time.
        outputs: By name, each from `ode.series`, `final`, `integral`, `peak`, `time_of_peak` or `time_when`.
        fixed: Parameters that are the same in every run.
        doses: Boluses and infusions, from `ode.dose`.
        breaks: Times at which `rhs` jumps, such as the ends of a short pulse that a step could otherwise pass over.
        stiff: True for an implicit method (Rodas5P), False for an explicit one (Tsit5). By default each run starts
            explicitly, and switches if it proves stiff.
        rtol: The relative error allowed in a step.
        atol: The absolute error allowed. By default `rtol` times a millionth of the state's initial value or, where
            that is 0, of the smallest initial value or dose.
        max_steps: The most steps in one run.
        device: "cpu" uses every core. "gpu" solves in blocks of 16,384 runs, so it suits only large calls.
    """

    dose = staticmethod(system.dose)
    series = staticmethod(system.series)
    final = staticmethod(system.final)
    integral = staticmethod(system.integral)
    peak = staticmethod(system.peak)
    time_of_peak = staticmethod(system.time_of_peak)
    time_when = staticmethod(system.time_when)

    def __init__(
        self,
        rhs: Callable[[Any, Any, Any], Mapping[str, Any]],
        *,
        initial: Mapping[str, Value],
        parameters: Iterable[str],
        span: tuple[float, float],
        outputs: Mapping[str, Output],
        fixed: Mapping[str, float] | None = None,
        doses: Sequence[Dose] = (),
        breaks: Iterable[float] = (),
        stiff: bool | None = None,
        rtol: float = 1e-6,
        atol: float | None = None,
        max_steps: int = 20_000,
        device: Literal["cpu", "gpu"] = "cpu",
    ) -> None:
        if not (isinstance(initial, Mapping) and isinstance(outputs, Mapping)):
            raise InputError("`initial` and `outputs` must be dicts, by the name of each state and of each output.")
        try:
            (start, end), jumps = map(float, span), tuple(map(float, breaks))
        except (TypeError, ValueError) as error:
            raise InputError("`span` must be two times, as in `(0, 48)`, and `breaks` a list of times.") from error
        self.system = System(
            rhs,
            dict(initial),
            (parameters,) if isinstance(parameters, str) else tuple(parameters),
            dict(fixed or {}),
            (start, end),
            dict(outputs),
            (doses,) if isinstance(doses, Dose) else tuple(doses),
            jumps,
            stiff,
            rtol,
            atol,
            max_steps,
        )
        self.device = device
        # Workers are sent the code of the model's own module, which is that of its equations.
        self.__module__ = getattr(rhs, "__module__", __name__)
        self._columns = pd.Index(self.system.columns)
        self._solver  # noqa: B018 (traces the equations, so that a mistake shows here)

    def __call__(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """The outputs, with one row for each row of `inputs`."""
        if not isinstance(inputs, pd.DataFrame):
            raise ModelError("An ODE model takes a DataFrame with a row per run, as in `pd.DataFrame([values])`.")
        columns, names = list(inputs.columns), self.system.parameters
        if missing := [name for name in names if name not in columns]:
            hint = suggestion(list(map(str, columns)), missing[0], "inputs")
            raise ModelError(f"The inputs have no column for {list_names(missing)} of the model's parameters. {hint}")
        if held := [name for name in self.system.fixed if name in columns]:
            raise ModelError(f"The inputs vary {list_names(held)}, which the model fixes. Move it to `parameters`.")
        try:
            p = (inputs if tuple(columns) == names else inputs[list(names)]).to_numpy(float).T
        except (TypeError, ValueError) as error:
            raise ModelError(f"The parameters of an ODE model must be numbers: {error}.") from error
        return pd.DataFrame(self._solver.solve(np.ascontiguousarray(p)).T, index=inputs.index, columns=self._columns)

    def replace(self, **changes: Any) -> "Ode":
        """The same model with some arguments changed, such as `span` and `outputs`."""
        return Ode(**{**vars(self.system), "device": self.device, **changes})

    def stored_as(self) -> System:
        """What identifies the model in a store."""
        # Compiled code holds the values that globals had then, and must match those that are about to be read.
        vars(self).pop("_solver", None)
        return self.system

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_solver"}

    def __repr__(self) -> str:
        states, outputs = list_names(list(self.system.initial)), list_names(list(self.system.outputs))
        return f"<ODE model of {states}, with {len(self.system.parameters)} parameters; gives {outputs}>"

    @cached_property
    def _solver(self) -> "Solver":
        from apportion.models.ode.solver import Solver

        return Solver(self.system, self.device)
