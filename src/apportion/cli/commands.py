"""What each command calls."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pandas as pd

import apportion as ap
from apportion.cli.parser import parse
from apportion.cli.terminal import ExitStatus, as_typed, say
from apportion.cli.user_code import load_function
from apportion.draws import list_names, match_names
from apportion.errors import InputError
from apportion.examples import EXAMPLES, copy_example
from apportion.models import as_model


def analyze(arguments: Namespace) -> ExitStatus:
    from apportion.report.text import render

    out = arguments.out.absolute()  # before the user's code can change the working directory
    draws, outputs = _read(arguments)
    model = constraint = None
    if arguments.model:
        model = replace(as_model(load_function(*arguments.model)), **_given(arguments, "takes", "workers"))
    if arguments.constraint:
        constraint = load_function(*arguments.constraint)
    _require_writable(out)

    result = ap.analyze(
        draws,
        model,
        outputs=outputs,
        groups=dict(arguments.group) or None,
        rng=arguments.seed,
        failures="drop" if arguments.drop_failed else "stop",
        constraint=constraint,
        progress=False if arguments.quiet else None,
        **_given(arguments, "budget", "sampler", "threshold"),
    )
    result.save(out, withheld=arguments.show_withheld)

    any_withheld = (result.outputs["status"] == "withheld").any()
    if not arguments.quiet:
        say(f"{render(result, withheld=arguments.show_withheld).rstrip()}\n\nSaved in {arguments.out}")
    elif any_withheld:
        say(f"apportion: some outputs were withheld; {arguments.out / 'result.json'} says why", sys.stderr)
    return ExitStatus.WITHHELD if any_withheld else ExitStatus.DONE


def inspect(arguments: Namespace) -> ExitStatus:
    draws = ap.read_draws(*arguments.draws, select=arguments.inputs, weights=arguments.weights)
    table = draws.diagnostics.table.reset_index().to_string(
        index=False, na_rep="-", formatters={"ess": "{:,.0f}".format, "rhat": "{:.3f}".format}
    )
    say("\n".join([*draws.notes, "", table, "", *draws.diagnostics.notes]))
    return ExitStatus.DONE


def example(arguments: Namespace) -> ExitStatus:
    draws, model = copy_example(arguments.name, arguments.out)
    command = ["analyze", _as_argument(draws), "--model", f"{_as_argument(model)}:model"]
    command += ["--out", _as_argument(arguments.out)]
    if arguments.quiet:
        return analyze(parse([*command, "--quiet"]))
    say(f"{EXAMPLES[arguments.name]}\nThis runs:\n\n    {as_typed(['apportion', *command])}\n")
    return analyze(parse(command))


COMMANDS = {"analyze": analyze, "inspect": inspect, "example": example}


def _read(arguments: Namespace) -> tuple["ap.Draws", pd.DataFrame | None]:
    """The inputs and, with --outputs, the outputs, row for row."""
    select = [*(arguments.inputs or ["*"]), *arguments.outputs] if arguments.outputs else arguments.inputs
    draws = ap.read_draws(*arguments.draws, select=select, weights=arguments.weights)
    if not arguments.outputs:
        return draws, None
    outputs = match_names(draws.names, arguments.outputs)
    inputs = [name for name in draws.names if name not in outputs]
    if not inputs:
        raise InputError(f"--outputs takes every column ({list_names(outputs)}), which leaves no inputs. Narrow it.")
    notes = (*draws.notes, f"Took {list_names(outputs)} as outputs, not inputs.")
    # The outputs were put in order with the inputs, so the rows' places in the files no longer matter.
    return replace(draws.select(inputs), notes=notes, source_rows=None), draws.to_frame()[outputs]


def _given(arguments: Namespace, *options: str) -> dict[str, Any]:
    return {option: value for option in options if (value := getattr(arguments, option)) is not None}


def _require_writable(folder: Path) -> None:
    """Fail now, and not after the model runs."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot write to {folder}: {reason}. Choose another --out.") from error


def _as_argument(path: Path) -> str:
    """Never so that it reads as an option."""
    return f"{os.curdir}{os.sep}{path}" if str(path).startswith("-") else str(path)
