"""The register of methods, from which the library, the command line, study files, `design` and `collect` know each."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial, wraps
from importlib import import_module
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast, get_args

from apportion.errors import InputError, as_budget, require_choice, require_options
from apportion.models import Model, as_model
from apportion.models.model import replicated
from apportion.randomness import as_seed
from apportion.report.glossary import MEASURES, Measure
from apportion.results.outcome import Outcome
from apportion.results.result import Result
from apportion.study.intake import for_inputs, split_named
from apportion.study.loop import Loop, Rounds, Steps
from apportion.study.outputs import Failures

P = ParamSpec("P")
R = TypeVar("R", bound=Outcome)


@dataclass(frozen=True, kw_only=True)
class Elsewhere(Model):
    """With this as its model, a method returns its `Rounds` unrun. `checks` is as in a design's `Terms`."""

    checks: bool


class Method(NamedTuple):
    """`study` makes an object that carries the method out with state that can be saved and extended, if any does."""

    function: Callable[..., Outcome]
    study: partial[Any] | None


_METHODS: dict[str, Method] = {}


def method(
    *, measures: Mapping[str, Measure] | None = None, study: partial[Any] | None = None
) -> Callable[[Callable[Concatenate[Loop, P], Steps[R]]], Callable[P, R]]:
    """Register a generator as a method, and make it the public function of the same arguments.

    The generator's first argument is its `Loop`. Those named `select`, `model`, `budget`, `failures`, `rng` and
    `progress` are checked and acted on here, so they mean the same for every method.

    Args:
        measures: any that the method reports and the glossary lacks.
        study: as in `Method`.
    """

    def register(steps: Callable[Concatenate[Loop, P], Steps[R]]) -> Callable[P, R]:
        name, whole = steps.__name__, inspect.signature(steps)
        returned = get_args(whole.return_annotation)[-1]
        signature = whole.replace(parameters=list(whole.parameters.values())[1:], return_annotation=returned)

        @wraps(steps)
        def function(*args: P.args, **kwargs: P.kwargs) -> R:
            require_options(name, kwargs, signature.parameters)
            bound = signature.bind(*args, **kwargs)
            given = bound.arguments
            if given.get("select") is not None and given.get("runs") is None:
                given["inputs"], given["outputs"] = split_named(
                    given["inputs"], given.get("outputs"), given.pop("select")
                )
            loop = _loop(name, given, signature.parameters)
            rounds = Rounds(steps(loop, *bound.args, **bound.kwargs))
            if isinstance(loop.model, Elsewhere):
                return cast(R, rounds)
            if loop.model is None:
                return rounds.result()
            model = for_inputs(loop.model, next(iter(given.values())))
            return rounds.run(replicated(model) if returned is Result else model, given.get("progress"), loop)

        function.__signature__ = signature  # type: ignore[attr-defined]
        del function.__wrapped__  # or documentation tools would show the generator's signature
        _METHODS[name] = Method(function, study)
        MEASURES.update(measures or {})
        return function

    return register


def is_method(name: object) -> bool:
    """Only the module of that name is loaded to find out."""
    package = import_module("apportion")
    return name in package.__all__ and bool(getattr(package, str(name))) and name in _METHODS


def find(name: str) -> Method:
    if not is_method(name):
        raise InputError(f"There is no method {name!r}. The methods are {', '.join(method_names())}.")
    return _METHODS[name]


def method_names() -> list[str]:
    return list(filter(is_method, import_module("apportion").__all__))


def _loop(name: str, given: Mapping[str, Any], takes: Collection[str]) -> Loop:
    model, failures = given.get("model"), given.get("failures", "stop")
    require_choice("failures", failures, Failures)
    if "model" in takes and model is None and given.get("outputs") is None and given.get("runs") is None:
        wanted = "either a model, or its `outputs` at the draws" if "outputs" in takes else "a model"
        raise InputError(f"`{name}` needs {wanted}.")
    if model is None and given.get("budget") is not None:
        raise InputError("`budget` plans model runs, and `outputs` makes none. Leave it out.")
    budget, runnable = as_budget(given.get("budget"), least=0), None if model is None else as_model(model)
    rng = runnable.seed if runnable and given.get("rng") is None else given.get("rng")
    spare = 0 if isinstance(model, Elsewhere) and not model.checks else None
    return Loop(name, as_seed(rng), budget, failures, runnable, spare=spare)
