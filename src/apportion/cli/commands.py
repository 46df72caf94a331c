"""What each command calls."""

import io
import logging
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout
from inspect import signature
from pathlib import Path
from typing import Any

import apportion as ap
from apportion.cli.options import code_options, given, questions, read_inputs, read_with_outputs, running, study_options
from apportion.cli.results import hand_over, replacing, require_writable
from apportion.cli.study_file import StudyFile
from apportion.cli.terminal import ExitStatus, as_typed, say
from apportion.cli.user_code import load_function
from apportion.errors import InputError
from apportion.examples import copy_example, run_example
from apportion.results.folder import saved_files
from apportion.study.method import find


def carry_out(arguments: Namespace) -> ExitStatus:
    commands = {command.__name__: command for command in (analyze, run, inspect, design, collect, example)}
    gives_result = arguments.verb in ("analyze", "run", "collect")
    with (
        _as_a_program(quiet=getattr(arguments, "quiet", False)),
        replacing(arguments.out.absolute()) if gives_result else nullcontext(),
    ):
        return commands[arguments.verb](arguments)


def analyze(arguments: Namespace) -> ExitStatus:
    if _names_a_study(arguments):
        raise InputError("`analyze` reads draws. Give a study file to `apportion run`.")
    out = arguments.out.absolute()  # before the user's code can change the working directory
    sources = [named[0].absolute() for named in (arguments.model, arguments.constraint, arguments.log_density) if named]
    sources += [path.absolute() for _, (path, _) in arguments.simulate or ()]
    function, model, outputs = find(arguments.method).function, None, None
    if list(signature(function).parameters)[:2] != ["inputs", "model"]:
        raise InputError(
            f"`{arguments.method}` needs more than draws and a model. Give a study file to `apportion run`."
        )
    if arguments.model:
        inputs, model = read_inputs(arguments), load_function(*arguments.model)
    elif arguments.command is not None:
        inputs = read_inputs(arguments)
        model = ap.command(arguments.command, **given(arguments, "timeout", "outputs", "depends_on"))
    elif arguments.runs is not None:
        inputs = read_inputs(arguments)
    else:
        inputs, outputs = read_with_outputs(arguments)
    options: dict[str, Any] = {"rng": 0} | study_options(arguments) | ({} if outputs is None else {"outputs": outputs})
    require_writable(out)
    with running(model, arguments, out) as runnable:
        result = function(inputs, runnable, progress=_progress(arguments), **options)
    return hand_over(result, arguments, out, sources)


def run(arguments: Namespace) -> ExitStatus:
    out = arguments.out.absolute()
    study = StudyFile(arguments.study, given(arguments, "budget", "seed"))
    options, model = study.arguments(), study.model()
    require_writable(out)
    with running(model, arguments, out) as runnable:
        result = study.carry_out(runnable, progress=_progress(arguments), **options)
    return hand_over(result, arguments, out, study.sources)


def inspect(arguments: Namespace) -> ExitStatus:
    from apportion.cli.inspection import describe

    study = _study_file(arguments)
    say(describe(read_inputs(arguments) if study is None else study.inputs()))
    return ExitStatus.DONE


def design(arguments: Namespace) -> ExitStatus:
    from apportion.study import external

    out, study = arguments.out.absolute(), _study_file(arguments)
    options: dict[str, Any]
    if study is None:
        options = {"inputs": read_inputs(arguments), "rng": 0} | study_options(arguments)
    else:
        options = study.for_design()
    standing = external.design(folder=out, **options, **given(arguments, "shards"))
    if not arguments.quiet:
        arguments.study = arguments.draws[0] if study is not None else None
        say(f"{standing}\n{_next_step(arguments.out, arguments.out / 'results', standing.result is None, arguments)}")
    return ExitStatus.DONE


def collect(arguments: Namespace) -> ExitStatus:
    from apportion.study import external

    out = arguments.out.absolute()
    options = given(arguments, "outputs", "budget") | questions(arguments) | code_options(arguments)
    dropping = {"failures": "drop"} if arguments.drop_failed else {}
    study = None if arguments.study is None else StudyFile(arguments.study, dropping)
    options = ({} if study is None else study.for_collect()) | options | dropping
    require_writable(out)
    standing = external.collect(arguments.design, *arguments.results, **options)
    if standing.result is None:
        say(f"{standing}\n{_next_step(arguments.design, arguments.out, True, arguments)}", sys.stderr)
        return ExitStatus.MORE_RUNS
    if not arguments.quiet:
        say(f"{standing}\n")
    if study is None:
        return hand_over(standing.result, arguments, out, [])
    return hand_over(study.noted(standing.result), arguments, out, study.sources)


def example(arguments: Namespace) -> ExitStatus:
    require_writable(arguments.out)
    saved_files(arguments.out)
    script = copy_example(arguments.name, arguments.out, arguments.seed)
    with redirect_stdout(io.StringIO() if arguments.quiet else sys.stdout):
        run_example(arguments.name, arguments.out, arguments.seed)
        say(
            f"\nSaved in {arguments.out}, with a copy of the code and the data. To run that copy after you edit it:\n\n"
            f"    {as_typed([sys.executable, str(script.absolute())])}"
        )
    return ExitStatus.DONE


def _names_a_study(arguments: Namespace) -> bool:
    return any(path.suffix.lower() == ".toml" for path in arguments.draws)


def _study_file(arguments: Namespace) -> StudyFile | None:
    """The study file that is given in place of draws, if one is."""
    if not _names_a_study(arguments):
        return None
    stated = ("inputs", "weights", "burn_in", "part", "group", "constraint", "log_density", "sampler", "threshold")
    if (
        len(arguments.draws) > 1
        or given(arguments, *stated, "set", "fixing_loss", "runs", "outputs", "round_size", "above", "below")
        or getattr(arguments, "drop_failed", False)
    ):
        raise InputError("Give a study file alone. Of what it states, only --budget and --seed can be changed here.")
    return StudyFile(arguments.draws[0], given(arguments, "budget", "seed"))


def _next_step(design: Path, out: Path, needs_runs: bool, arguments: Namespace) -> str:
    words = ["apportion", "collect", str(design), *["results.csv"] * needs_runs, "--out", str(out)]
    if arguments.study is not None:
        words += ["--study", str(arguments.study)]
    for option, (path, name) in given(arguments, "constraint", "log_density").items():
        words += [f"--{option.replace('_', '-')}", f"{path}:{name}"]
    first = "Write a table of their `run_id` and outputs, and then" if needs_runs else "For the indices"
    return f"{first}:\n\n    {as_typed(words)}"


def _progress(arguments: Namespace) -> bool | None:
    return False if arguments.quiet else None


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"apportion: {record.getMessage()}", sys.stderr)


@contextmanager
def _as_a_program(*, quiet: bool) -> Iterator[None]:
    """Show the library's messages, and take `kill` as Ctrl-C, so that workers and the model's programs end too."""
    log, handler = logging.getLogger("apportion"), _ToTerminal()
    with ExitStack() as undo:
        undo.callback(log.setLevel, log.level)
        undo.callback(log.removeHandler, handler)
        log.setLevel(logging.WARNING if quiet else logging.INFO)
        log.addHandler(handler)
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield
