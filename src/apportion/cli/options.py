"""Turning the command line's options into the library's arguments."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from apportion import readers
from apportion.cli.user_code import load_function
from apportion.draws import Draws
from apportion.joints import Joint
from apportion.models import Model, as_model
from apportion.models.workers import connected
from apportion.study.intake import names_a_file, split_off_outputs

_READING = ("weights", "burn_in", "part")
_DECISION = ("wtp_threshold", "willingness_to_pay", "costs", "effects", "population", "years", "discount")


def given(arguments: Namespace, *options: str) -> dict[str, Any]:
    return {option: value for option in options if (value := getattr(arguments, option, None)) is not None}


def read_inputs(arguments: Namespace) -> Draws | Joint:
    return readers.read_inputs(*arguments.draws, select=arguments.inputs, **given(arguments, *_READING))


def read_with_outputs(arguments: Namespace) -> tuple[Draws, Any]:
    if names_a_file(arguments.outputs):
        return readers.read_draws(
            *arguments.draws, select=arguments.inputs, **given(arguments, *_READING)
        ), arguments.outputs
    select = [*(arguments.inputs or ["*"]), *arguments.outputs]
    draws = readers.read_draws(*arguments.draws, select=select, **given(arguments, *_READING))
    return split_off_outputs(draws, arguments.outputs)


def code_options(arguments: Namespace) -> dict[str, Any]:
    return {name: load_function(*named) for name, named in given(arguments, "constraint", "log_density").items()}


def questions(arguments: Namespace) -> dict[str, Any]:
    return given(arguments, "fixing_loss") | ({"sets": dict(arguments.set)} if getattr(arguments, "set", None) else {})


def study_options(arguments: Namespace) -> dict[str, Any]:
    """The arguments of `analyze` that the command line sets."""
    options = {
        "rng": arguments.seed,
        "groups": arguments.group and dict(arguments.group),
        "studies": {name: load_function(*own) for name, own in getattr(arguments, "simulate", None) or ()} or None,
        "failures": "drop" if arguments.drop_failed else None,
    }
    options = {name: value for name, value in options.items() if value is not None}
    options |= {side: dict(levels).get("", dict(levels)) for side, levels in given(arguments, "above", "below").items()}
    if arguments.runs is not None:
        options |= {"runs": arguments.runs.absolute()} | given(arguments, "outputs")
    return (
        options
        | given(arguments, "budget", "round_size", "sampler", "threshold", *_DECISION)
        | questions(arguments)
        | code_options(arguments)
    )


@contextmanager
def running(function: Any, arguments: Namespace, out: Path) -> Iterator[Model | None]:
    """The model, as the options say to run it. Unless they say otherwise, its runs are kept beside the results."""
    if function is None:
        yield None
        return
    model = as_model(function)
    settings = given(arguments, "takes", "workers", "batch_size", "unchanged")
    own = out / "runs" if model.store is None else model.store
    settings["store"] = None if arguments.no_store else arguments.store or own
    with ExitStack() as stack:
        if arguments.scheduler is not None:
            settings["executor"] = stack.enter_context(connected(arguments.scheduler))
        yield replace(model, **settings)
