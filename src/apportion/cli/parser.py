"""The commands and their options. An option left out is None, so that the library's default applies."""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from apportion.cli.terminal import say
from apportion.cli.values import amounts, at_least, function_in_file, group, level, named_function, named_text
from apportion.examples import EXAMPLES
from apportion.joints.learned.samplers import SAMPLERS

_EXIT_STATUSES = "Exit status: 0 done, 2 bad input, 3 some output withheld, 4 more runs needed."
_FUNCTION: dict[str, Any] = {"type": function_in_file, "metavar": "FILE.py:FUNC"}
_COUNT: dict[str, Any] = {"type": at_least(1), "metavar": "N"}
_TEXTS: dict[str, Any] = {"type": named_text, "action": "append", "default": [], "metavar": "NAME=TEXT"}
_PATTERNS: dict[str, Any] = {"action": "append", "metavar": "PATTERN"}


def parse(argv: Sequence[str] | None) -> Namespace:
    """Parse a command, or exit with status 2 and the usage."""
    parser = ArgumentParser(
        prog="apportion",
        description="Which uncertain inputs drive a prediction, when the inputs depend on each other?",
        epilog=f"To start: apportion example pbpk --out out. {_EXIT_STATUSES}",
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, default=SUPPRESS, help="show the version and exit")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name, summary, add_arguments in (
        ("analyze", "find which inputs drive each output, from draws", _analyze),
        ("run", "carry out a study file: stated distributions, and any method", _run),
        ("inspect", "show what is read from the draws, what is left out, and why", _inspect),
        ("design", "write the runs that a simulator is to make elsewhere", _design),
        ("collect", "take a design's results, and give the indices or further runs", _collect),
        ("example", "run a worked case, and copy its code and data", _example),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        add_arguments(verbs.add_parser(name, help=summary, description=description, epilog=_EXIT_STATUSES))

    arguments = parser.parse_args(argv)
    if clash := _clash(arguments):
        verbs.choices[arguments.verb].error(clash)
    return arguments


def _analyze(parser: ArgumentParser) -> None:
    _add_draws(parser)
    parser.add_argument("--method", default="analyze", metavar="NAME", help="another method, such as delta or hsic")
    model = parser.add_argument_group("model")
    add = model.add_mutually_exclusive_group().add_argument
    add("--model", **_FUNCTION, help="a function of the inputs, or an ap.Model")
    add("--command", metavar="TEXT", help="a program to run on each batch, as in 'Rscript m.R {inputs} {outputs}'")
    add = model.add_argument
    add("--outputs", **_PATTERNS, help="in place of a model, the columns or the file of its outputs; or --command's")
    add("--runs", type=Path, metavar="FILE", help="runs already made, by any design; --outputs names its outputs")
    add("--takes", choices=["frame", "array", "row", "dataset"], help="what the function is given (default: frame)")
    add("--timeout", type=float, metavar="SECONDS", help="the command's time limit for one batch")
    add("--depends-on", action="append", metavar="FILE", help="a file that the command reads; a change voids its runs")
    _add_running(parser)
    _add_analysis(parser)
    _add_decision(parser)
    _add_results(parser)


def _run(parser: ArgumentParser) -> None:
    parser.add_argument("study", type=Path, metavar="STUDY.toml", help="the inputs, the model and the method")
    _add_running(parser)
    add = parser.add_argument_group("in place of the file's own").add_argument
    add("--budget", **_COUNT, help="the most model runs")
    add("--seed", type=at_least(0), metavar="S", help="the same seed gives the same numbers")
    _add_results(parser)


def _inspect(parser: ArgumentParser) -> None:
    _add_draws(parser, or_study=True)


def _design(parser: ArgumentParser) -> None:
    _add_draws(parser, or_study=True)
    _add_analysis(parser)
    add = parser.add_argument_group("design").add_argument
    add("--runs", type=Path, metavar="FILE", help="runs already made, by any design, which the new ones add to")
    add("--outputs", **_PATTERNS, help="the columns of --runs that are outputs (default: all but the inputs)")
    add("--shards", **_COUNT, help="also cut the runs into this many files, for an array job")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for runs.csv and the study's state")
    add("--quiet", action="store_true", help="print only errors")


def _collect(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("design", type=Path, metavar="DIR", help="the folder that `design` wrote")
    add("results", nargs="*", type=Path, metavar="RESULTS", help="tables of run_id and the outputs, in any order")
    add("--outputs", **_PATTERNS, help="the columns that are outputs (default: all but run_id and the inputs)")
    add("--budget", **_COUNT, help="a larger total, to extend the study")
    add("--drop-failed", action="store_true", help="go on without the runs that failed, instead of stopping")
    _add_questions(add)
    add("--study", type=Path, metavar="STUDY.toml", help="the one that `design` was given")
    add("--constraint", **_FUNCTION, help="the one that `design` was given")
    add("--log-density", **_FUNCTION, help="the one that `design` was given")
    _add_results(parser)


def _example(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("name", choices=EXAMPLES, metavar="NAME", help="; ".join(f"{name}: {text}" for name, text in EXAMPLES.items()))
    add("--seed", type=at_least(0), default=0, metavar="S", help="the same seed gives the same numbers (default: 0)")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add("--quiet", action="store_true", help="print only errors")


def _add_draws(parser: ArgumentParser, *, or_study: bool = False) -> None:
    add = parser.add_argument_group("draws").add_argument
    files = "the files of one fit: its draws, or its estimates with their covariance"
    add("draws", nargs="+", type=Path, metavar="DRAWS", help=f"{files}; or a study file" if or_study else files)
    add("--inputs", **_PATTERNS, help="the input columns, as in 'theta*,sigma' (default: all)")
    add("--weights", metavar="COLUMN", help="the column that holds the draws' weights")
    add("--no-weights", dest="weights", action="store_const", const=False, help="no column holds weights")
    add("--burn-in", type=float, metavar="B", help="the draws to drop from each chain: a count, or a share below 1")
    add("--part", metavar="NAME", help="the sheet, group or table to read, in a file that has several")


def _add_running(parser: ArgumentParser) -> None:
    running = parser.add_argument_group("running the model")
    add = running.add_mutually_exclusive_group().add_argument
    add("--workers", **_COUNT, help="processes that share the runs (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler's address, or its .json file")
    running.add_argument("--batch-size", **_COUNT, help="the most runs in one call of the model")
    add = running.add_mutually_exclusive_group().add_argument
    add("--store", type=Path, metavar="DIR", help="where finished runs are kept, to resume from (default: OUT/runs)")
    add("--no-store", action="store_true", help="neither keep runs nor reuse them")
    vouch = "your word that the stored runs hold for this model, if it is stochastic or has been edited"
    running.add_argument("--unchanged", action="store_const", const=True, help=vouch)


def _add_analysis(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("analysis").add_argument
    add("--budget", **_COUNT, help="the most model runs (default: until more would help little)")
    add("--seed", type=at_least(0), metavar="S", help="the same seed gives the same numbers (default: 0)")
    add("--round-size", **_COUNT, help="with a small budget, the fewest runs in a round (default: 8)")
    for side in ("above", "below"):
        meaning = f"what drives an output {side} a level, or a quantile such as {99 if side == 'above' else 1}%%"
        add(f"--{side}", type=level, action="append", metavar="[OUTPUT=]LEVEL", help=meaning)
    add("--group", type=group, action="append", metavar="NAME[=PATTERN]", help="treat these inputs as one")
    add("--drop-failed", action="store_true", help="go on without the runs that fail, instead of stopping")
    add("--constraint", **_FUNCTION, help="true for the rows that are possible")
    add("--log-density", **_FUNCTION, help="the draws' unnormalised log density, to correct the learned distribution")
    add("--sampler", choices=SAMPLERS, metavar="NAME", help=f"what to fit to the draws: {', '.join(SAMPLERS)}")
    add("--threshold", type=float, metavar="T", help="an input with an index above this is influential (default: 0.1)")


def _add_decision(parser: ArgumentParser) -> None:
    _add_questions(parser.add_argument_group("sets").add_argument)
    add = parser.add_argument_group("decision, with --method value_of_information").add_argument
    add("--simulate", type=named_function, action="append", metavar="NAME=FILE.py:FUNC", help="a proposed study")
    add("--wtp-threshold", type=float, metavar="AMOUNT", help="the willingness to pay that the report is about")
    add("--willingness-to-pay", type=amounts, metavar="AMOUNTS", help="a list, or FROM:TO:STEP, as in 0:50000:1000")
    add("--costs", **_PATTERNS, help="the outputs that are costs (default: those with cost in their names)")
    add("--effects", **_PATTERNS, help="the outputs that are effects (default: those with effect or QALY)")
    add("--population", type=float, metavar="N", help="how many the decision affects each year")
    add("--years", **_COUNT, help="for how long the decision stands (default: 1)")
    add("--discount", type=float, metavar="RATE", help="the yearly rate, such as 0.035 (default: 0)")


def _add_questions(add: Callable[..., Action]) -> None:
    """Those that a finished study can answer."""
    add("--set", type=group, action="append", metavar="NAME=PATTERN", help="inputs that would be learned together")
    add("--fixing-loss", type=float, metavar="L", help="name the most inputs that can be fixed at this loss, as 0.05")


def _add_results(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("results").add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add("--label", **_TEXTS, help="what the report calls an input, an output or a variable")
    add("--unit", **_TEXTS, help="the unit of an input, an output or a variable")
    add("--show-withheld", action="store_true", help="show and save the estimates that failed their check")
    add("--quiet", action="store_true", help="print no progress and no table")


def _clash(arguments: Namespace) -> str | None:
    """Why these options do not go together, if they do not."""

    def first_given(*options: str) -> str | None:
        values = ((option, getattr(arguments, option.replace("-", "_"))) for option in options)
        return next((f"--{option}" for option, value in values if value is not None), None)

    for flag in ("group", "set", "simulate"):
        if (named := getattr(arguments, flag, None)) and len(dict(named)) < len(named):
            return f"each --{flag} needs its own name" + "; list several members as NAME=a,b" * (flag != "simulate")
    for side in ("above", "below"):
        levels = getattr(arguments, side, None) or []
        if len(levels) > max(len(dict(levels).keys() - {""}), 1):
            return f"give --{side} once, or once for each output as OUTPUT=LEVEL"
    if arguments.verb != "analyze":
        return None
    if not first_given("model", "command", "outputs", "runs"):
        return "one of the arguments --model --command --outputs --runs is required"
    if arguments.model and arguments.outputs and not arguments.runs:
        return "--outputs is not allowed with --model, which gives its own"
    if arguments.command is None and (option := first_given("timeout", "depends-on")):
        return f"{option} goes only with --command"
    if arguments.command is not None and arguments.takes:
        return "--takes goes only with --model"
    running = first_given("takes", "workers", "scheduler", "batch-size", "store", "unchanged", "budget")
    if running and not first_given("model", "command"):
        return f"{running} says how to run a model, so it does not go with --outputs"
    return None


class _PrintVersion(Action):
    """Looks the version up only when asked, because that takes longer than all the rest of `--help`."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        say(f"apportion {version('apportion')}")
        parser.exit()
