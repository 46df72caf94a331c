"""A program as a model: it reads a table of runs, and writes a table of outputs."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from apportion.errors import InputError, ModelError
from apportion.models.model import Model
from apportion.models.run_tables import read_results, require_same_inputs, runs_csv
from apportion.names import Patterns, count_of
from apportion.storage import sha256

INPUTS, OUTPUTS = "{inputs}", "{outputs}"

_SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
_SCRIPTS = (".r", ".py", ".jl", ".m", ".sh")
_TAIL_BYTES, _TAIL_LINES = 2_000, 12


def command(
    words: str | Sequence[str | PathLike[str]],
    *,
    timeout: float | None = None,
    outputs: Patterns | None = None,
    depends_on: Sequence[str | PathLike[str]] = (),
    folder: str | PathLike[str] = ".",
    **options: Any,
) -> Model:
    """A model that runs a program, such as an R script, once for each batch.

    The program is given a CSV table with `run_id` and the inputs, and must give back a table with a header and a row
    for each run, with NA for a run that failed. Rows may come in any order if they keep their `run_id`. No shell is
    involved, and the inputs never appear on the command line.

    Args:
        words: the command, as in "Rscript model.R {inputs} {outputs}", where the braces stand for the two tables'
            paths. Without them, the tables go to standard input and come from standard output.
        timeout: the most seconds for one batch, after which the program and its children are killed.
        outputs: the columns that are outputs; by default, all but `run_id` and the inputs.
        depends_on: files that the program reads, so that stored runs are not reused once they change. The program,
            the files named in `words`, and the scripts beside them that they mention count already.
        folder: where the program runs. Relative paths in `words` and `depends_on` start there.
        options: `workers`, `executor`, `batch_size`, `store`, `version` or `unchanged`, as for `Model`.
    """
    parts = _split(words) if isinstance(words, str) else [os.fspath(word) for word in words]
    if not parts:
        raise InputError('The command is empty. Give one such as "Rscript model.R {inputs} {outputs}".')
    if timeout is not None and not (isinstance(timeout, Real) and 0 < timeout < np.inf):
        raise InputError(f"`timeout` must be a number of seconds above 0; got {timeout!r}.")
    home = Path(folder).absolute()
    declared = [depends_on] if isinstance(depends_on, str | PathLike) else list(depends_on)
    if missing := [path for path in declared if not (home / path).is_file()]:
        raise InputError(f"The command is said to depend on {missing[0]}, but there is no such file. Check the path.")
    named = [home / word.rpartition("=")[2] for word in (shutil.which(parts[0]) or "", *parts)]
    scripts = [path for path in named if os.path.isfile(path)]  # noqa: PTH113 (takes words of any length)
    files = tuple(map(str, [*_with_helpers(scripts), *(home / path for path in declared)]))
    patterns = outputs if outputs is None or isinstance(outputs, str) else tuple(outputs)
    return Model(Program(tuple(parts), home, files, patterns, timeout), **options)


@dataclass(frozen=True)
class Program:
    """Runs `words` in `folder`. `files` are those that it is known to read."""

    words: tuple[str, ...]
    folder: Path
    files: tuple[str, ...]
    outputs: Patterns | None
    timeout: float | None

    def stored_as(self) -> object:
        """A longer time limit leaves the model as it was."""
        return self.words, self.outputs

    def file_hashes(self) -> tuple[str | None, ...]:
        return tuple(map(sha256, self.files))

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        with TemporaryDirectory(prefix="apportion-", ignore_cleanup_errors=True) as scratch:
            given, written, log = (Path(scratch) / name for name in ("inputs.csv", "outputs.csv", "log.txt"))
            try:
                given.write_bytes(runs_csv(np.arange(1, len(rows) + 1), rows))
                problem = self._run(given, written, log, len(rows))
                if problem is None:
                    return self._read(written, rows)
            except InputError as error:
                problem = "gave no usable results. " + str(error).replace(str(written), "its output")
            except FileNotFoundError as error:
                problem = (
                    f"could not be run, since there is no {error.filename}. Give the program's full path or, for a "
                    'script, start with its interpreter, as in "Rscript model.R".'
                )
            except OSError as error:
                problem = (
                    f"could not be run: {error.strerror}. Start a script with its interpreter, as in "
                    '"Rscript model.R", and check the space for temporary files.'
                )
            raise ModelError(f"The command `{shlex.join(self.words)}` {problem}{_tail(log)}")

    def _run(self, given: Path, written: Path, log: Path, count: int) -> str | None:
        """What went wrong, if anything. Files carry the streams, since a stray child could hold a pipe open."""
        words = [word.replace(INPUTS, str(given)).replace(OUTPUTS, str(written)) for word in self.words]
        by_path = [any(mark in word for word in self.words) for mark in (INPUTS, OUTPUTS)]
        with (
            Path(os.devnull if by_path[0] else given).open("rb") as stdin,
            (log if by_path[1] else written).open("ab") as stdout,
            log.open("ab") as stderr,
            subprocess.Popen(
                words, cwd=self.folder, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
            ) as process,
        ):
            try:
                status = process.wait(self.timeout)
            except subprocess.TimeoutExpired:
                return (
                    f"was stopped after {self.timeout:g} s on a batch of {count_of(count, 'run')}. Raise `timeout` "
                    "(--timeout), or lower `batch_size` (--batch-size)."
                )
            finally:
                _end_with_children(process)
        if status:
            return f"was killed by signal {-status}." if status < 0 else f"ended with status {status}."
        if not written.is_file() or not written.stat().st_size:
            place = f"to the path that it is given as {OUTPUTS}" if by_path[1] else "to standard output"
            return f"wrote no results. It must write a table {place}."
        return None

    def _read(self, written: Path, rows: pd.DataFrame) -> pd.DataFrame:
        results = read_results(written, rows, self.outputs, finished=True)
        if len(results.outputs) != len(rows):
            raise InputError(
                f"It gave {count_of(len(results.outputs), 'row')} for {count_of(len(rows), 'run')}. "
                f"Write a header, then a row for each run, with NA for one that fails. {' '.join(results.notes)}"
            )
        order = np.arange(len(rows)) if results.ids is None else np.argsort(results.ids)
        if results.ids is not None and (results.ids[order] != np.arange(1, len(rows) + 1)).any():
            raise InputError("Its `run_id` column does not have each run once. Copy that column from the inputs.")
        require_same_inputs(results, order, rows)
        return results.outputs.iloc[order].reset_index(drop=True)


def _with_helpers(scripts: Sequence[Path]) -> list[Path]:
    """The scripts, and those of their own language beside them that they mention, as in `source("helpers.R")`."""
    found = list(dict.fromkeys(scripts))
    for script in found:  # which grows
        if script.suffix.lower() in _SCRIPTS:
            with suppress(OSError):
                text = script.read_bytes()
                beside = [path for path in sorted(script.parent.glob(f"*{script.suffix}")) if path not in found]
                found += [path for path in beside if re.search(rb"\b%b\b" % re.escape(os.fsencode(path.stem)), text)]
    return found


def _split(text: str) -> list[str]:
    try:
        # Backslashes are part of Windows paths.
        words = shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)
    except ValueError as error:
        raise InputError(f"Cannot split the command into words ({error}). Check its quotation marks.") from None
    if used := [word for word in words if word in _SHELL_OPERATORS]:
        raise InputError(
            f"The command has `{used[0]}`, but it is not run by a shell. Put the steps in a script, and run that."
        )
    return words


def _end_with_children(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        if process.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def _tail(log: Path) -> str:
    if not log.is_file():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").strip().splitlines()[-_TAIL_LINES:]
    shown = ("".join(character if character.isprintable() else " " for character in line) for line in lines)
    return "\nIt printed:" + "".join(f"\n    {line}" for line in shown) if lines else ""
