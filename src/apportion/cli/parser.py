"""The commands and their options. An option left out is None, so that the library's default applies."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from apportion.cli.terminal import say
from apportion.examples import EXAMPLES

_EXIT_STATUSES = "Exit status: 0 done, 2 bad input, 3 some output withheld, 130 interrupted."
_NEED_A_MODEL = ("takes", "workers")


def parse(argv: Sequence[str] | None) -> Namespace:
    """Parse a command, or exit with status 2 and the usage."""
    parser = ArgumentParser(
        prog="apportion",
        description="Which uncertain inputs drive a prediction, when the inputs depend on each other?",
        epilog=f"To start: apportion example oral-dose --out out. {_EXIT_STATUSES}",
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, default=SUPPRESS, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", epilog=_EXIT_STATUSES)

    analyze = command("analyze", "share the variance of each output among the inputs")
    _add_draws(analyze)
    _add_analysis(analyze)
    _add_results(analyze)
    _add_draws(command("inspect", "show what is read from the draws, what is left out, and what they are worth"))
    example = command("example", "copy a worked case into a folder, and analyze it")
    example.add_argument("name", choices=EXAMPLES, help=" ".join(f"{name}: {text}" for name, text in EXAMPLES.items()))
    _add_results(example)

    arguments = parser.parse_args(argv)
    if arguments.command == "analyze":
        for option in _NEED_A_MODEL:
            if arguments.outputs and getattr(arguments, option):
                analyze.error(f"--{option} says how to run a model, so it does not go with --outputs")
        if len(dict(arguments.group)) < len(arguments.group):
            analyze.error("each --group needs its own name; list several members as NAME=a,b")
    return arguments


def _add_draws(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("draws").add_argument
    add("draws", nargs="+", type=Path, metavar="DRAWS", help="tables or CmdStan CSV files, all from one fit")
    add("--inputs", action="append", metavar="PATTERN", help="the input columns, as in 'theta*,sigma' (default: all)")
    add("--weights", metavar="COLUMN", help="the column that holds the draws' weights")


def _add_analysis(parser: ArgumentParser) -> None:
    model = parser.add_argument_group("model")
    add = model.add_mutually_exclusive_group(required=True).add_argument
    add("--model", type=_function_in_file, metavar="FILE.py:FUNC", help="a function of the inputs, or an ap.Model")
    add("--outputs", action="append", metavar="PATTERN", help="without a model: the columns that hold its outputs")
    add = model.add_argument
    add("--takes", choices=["frame", "array", "row"], help="what the function is given (default: frame)")
    add("--workers", type=_at_least(1), metavar="N", help="processes that share the runs (default: 1)")
    add("--drop-failed", action="store_true", help="go on without the runs that fail, instead of stopping")

    add = parser.add_argument_group("analysis").add_argument
    add("--budget", type=_at_least(1), metavar="N", help="the most model runs (default: until more would help little)")
    add("--seed", type=_at_least(0), default=0, metavar="S", help="the same seed gives the same numbers (default: 0)")
    add("--group", type=_group, action="append", default=[], metavar="NAME=PATTERN", help="treat these inputs as one")
    add("--constraint", type=_function_in_file, metavar="FILE.py:FUNC", help="true for the rows that are possible")
    add("--sampler", choices=["auto", "mixture", "gaussian-copula"], help="what to fit to the draws (default: auto)")
    add("--threshold", type=float, metavar="T", help="an input with an index above this is influential (default: 0.1)")
    add("--show-withheld", action="store_true", help="show and save the estimates that failed their check")


def _add_results(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("results").add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add("--quiet", action="store_true", help="print no progress and no table")


class _PrintVersion(Action):
    """Looks the version up only when asked, because that takes longer than all the rest of `--help`."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        say(f"apportion {version('apportion')}")
        parser.exit()


def _function_in_file(text: str) -> tuple[Path, str]:
    # The last colon, since a Windows path has one of its own.
    path, _, name = text.rpartition(":")
    if not path or not name.isidentifier():
        raise ArgumentTypeError(f"expected a file and a function, as in model.py:predict, not '{text}'")
    return Path(path), name


def _group(text: str) -> tuple[str, str]:
    name, _, pattern = text.partition("=")
    if not name or not pattern:
        raise ArgumentTypeError(f"expected a name and its columns, as in rates=alpha,beta, not '{text}'")
    return name, pattern


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        try:
            # Floats let in 1e5; digits alone are read exactly, however long a seed they make.
            number = int(text) if text.isdecimal() else float(text)
            if number >= least and number == int(number):
                return int(number)
        except (ValueError, OverflowError):
            pass
        raise ArgumentTypeError(f"expected a whole number of at least {least}, not '{text}'")

    return whole_number
