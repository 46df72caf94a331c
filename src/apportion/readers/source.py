"""A file to read: the checks that come before any format, and its lines of text, which are never all in memory."""

import filecmp
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from io import TextIOWrapper
from pathlib import Path
from threading import Event
from typing import IO, TextIO, TypeAlias

import numpy as np
import pandas as pd
from pandas.io.common import get_handle  # type: ignore[import-not-found]

from apportion.arrays import Ints
from apportion.draws.roles import Roles
from apportion.draws.tables import Table
from apportion.errors import InputError
from apportion.names import list_names, quote

MOST_BYTES = 20_000_000_000
_LONGEST_LINE, _START_BYTES = 20_000_000, 2**18
_HEAD_LINES, _HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 200, 200_000, 12

Line: TypeAlias = tuple[int, str]
PathName: TypeAlias = str | os.PathLike[str]

# A spreadsheet quotes a comment that holds its separator. Its own `#N/A` and `#DIV/0!` are values, not comments.
_COMMENT = re.compile(r'\s*"?#(?!N/A\b|[A-Z/0]+[!?])')
_EXCEL_HINT = re.compile(r"sep=.\s*")


@dataclass(eq=False)
class Source:
    """A file.

    Attributes:
        part: What the user chose among its sheets, groups or tables, if anything.
        comments: The text of each comment that reading has passed so far, by line number.
        unfinished: The number of the last line, once reading has found it to have no line end.
        row_lines: The number of each row's line, summaries included, once the table has been read.
    """

    path: Path
    part: str | int | None = None
    comments: dict[int, str] = field(default_factory=dict, init=False)
    unfinished: int | None = field(default=None, init=False)
    row_lines: Ints | None = field(default=None, init=False)

    def __str__(self) -> str:
        return str(self.path)

    def at(self, line: int) -> str:
        return f"line {line} of {self}"

    def locator(self, lines: pd.Index) -> Callable[[int], str]:
        """Says where a table's rows are."""
        return lambda row: self.at(lines[row])

    def table(self, frame: pd.DataFrame, roles: Roles, notes: Sequence[str]) -> Table:
        """From a frame that is indexed by line number."""
        table = Table(str(self), frame, roles, self.locator(frame.index), tuple(notes))
        if self.row_lines is None:
            return table
        return replace(
            table, index=pd.RangeIndex(len(self.row_lines)), rows=np.searchsorted(self.row_lines, frame.index)
        )

    @cached_property
    def start(self) -> bytes:
        """The first bytes, once unpacked. They hold a binary format's signature, and show how text is encoded."""
        with self._unpacked() as file:
            return file.read(_START_BYTES)

    @contextmanager
    def _unpacked(self) -> Iterator[IO[bytes]]:
        with decoding(self, "a table"), _reading(self.path):
            opened = get_handle(self.path.resolve(), "rb", compression="infer", is_text=False)
            with opened:
                yield opened.handle

    @cached_property
    def files(self) -> dict[str, str]:
        """The SHA-256 of the file, by its name."""
        return self._hashed(Event())

    @contextmanager
    def hashing(self) -> Iterator[Callable[[], dict[str, str]]]:
        """Works out `files` on another core, as it takes as long as reading does. An error need not wait for it."""
        stop = Event()
        with ThreadPoolExecutor(1) as pool:
            try:
                yield pool.submit(self._hashed, stop).result
            finally:
                stop.set()

    def _hashed(self, stop: Event) -> dict[str, str]:
        digest = hashlib.sha256()
        with _reading(self.path), self.path.open("rb") as file:
            while not stop.is_set() and (block := file.read(2**23)):
                digest.update(block)
        return {str(self.path): digest.hexdigest()}

    @cached_property
    def head(self) -> list[Line]:
        """Enough of the first lines to judge the format and the layout by."""
        lines, characters = [], 0
        for line in self.lines():
            lines.append(line)
            characters += len(line[1])
            if len(lines) == _HEAD_LINES or (characters > _HEAD_CHARACTERS and len(lines) >= _FEWEST_HEAD_LINES):
                break
        return lines

    def lines(self, first: int = 1, *, whole: bool = False, most: int = MOST_BYTES) -> Iterator[Line]:
        """The number and text of each line that is neither blank nor a comment.

        Args:
            first: The number of the line to start at.
            whole: Leave out a last line that has no end. A program was stopped there, perhaps inside a number.
            most: The size to stop at, which a compressed file does not show beforehand.
        """
        size = 0
        with self.open() as file:
            for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), start=1):
                if "\0" in text:
                    raise _not_text(self.path)
                if (size := size + len(text)) > most:
                    raise InputError(f"{self} holds over {most / 1e6:,.0f} MB, too much for its kind. Check the name.")
                text = text.removeprefix("\N{BYTE ORDER MARK}")
                if len(text) == _LONGEST_LINE:
                    raise InputError(
                        f"There are more than {_LONGEST_LINE:,} characters on {self.at(number)}. Save one draw per row."
                    )
                if "#" in text and _COMMENT.match(text):
                    self.comments[number] = text.replace("#", "", 1).strip()
                elif (
                    number >= first
                    and text
                    and not text.isspace()
                    and not (number == 1 and _EXCEL_HINT.fullmatch(text))
                ):
                    if text[-1] != "\n":
                        self.unfinished = number
                        if whole:
                            return
                    yield number, text

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self._unpacked() as packed, TextIOWrapper(packed, self.encoding) as file:
            file._CHUNK_SIZE = 2**18  # type: ignore[attr-defined]  # Reads long lines twice as fast as the default.
            yield file

    @cached_property
    def encoding(self) -> str:
        """That of a byte-order mark, or else UTF-8, or else Excel's Windows-1252."""
        from bs4 import UnicodeDammit

        whole_characters = self.start if len(self.start) < _START_BYTES else self.start.rstrip(bytes(range(128, 256)))
        return UnicodeDammit(whole_characters, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"

    def chosen(self, parts: Sequence[str], kind: str) -> str:
        """The part that the user named, or else the only one."""
        if str(self.part) in parts:
            return str(self.part)
        if self.part is None and len(parts) == 1:
            return parts[0]
        problem = f"more than one {kind}" if self.part is None else f"no {kind} {quote(str(self.part))}"
        raise InputError(f"{self} has {problem}. Name one of {list_names(parts)} with `part=` (`--part`).")

    def unfinished_notes(self) -> list[str]:
        """After reading only the whole lines."""
        return (
            [f"Dropped {self.at(self.unfinished)}, which has no line end, as if cut short."] if self.unfinished else []
        )


def as_paths(arguments: Iterable[object]) -> list[Path]:
    """Each argument is a path, or a collection of them."""
    paths = []
    for argument in arguments:
        for path in argument if isinstance(argument, list | tuple | Set | Iterator) else [argument]:
            if not isinstance(path, str | os.PathLike):
                raise InputError(
                    f"Give the paths of files, not a {type(path).__name__}. "
                    "Draws that are already in memory go straight to `analyze`."
                )
            paths.append(Path(path))
    if not paths:
        raise InputError("No file was given. If a pattern was meant to find some, it matched nothing.")
    return paths


def open_sources(paths: Sequence[Path], part: str | int | None = None) -> list[Source]:
    """Check all the files before reading any."""
    by_size: dict[int, list[Path]] = {}
    for path in paths:
        with _reading(path):
            same_size = by_size.setdefault(_checked_size(path), [])
            twin = next((other for other in same_size if filecmp.cmp(other, path, shallow=False)), None)
        if twin is not None:
            cause = "is given twice" if twin.samefile(path) else f"is a copy of {twin}"
            raise InputError(f"{path} {cause}, so its draws would count double. Give each chain once.")
        same_size.append(path)
    return [Source(path, part) for path in paths]


def open_source(path: Path, part: str | int | None = None) -> Source:
    return open_sources([path], part)[0]


def _checked_size(path: Path) -> int:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
    if not path.exists():
        hint = "Expand the pattern first, as `Path.glob` does" if "*" in path.name else "Check the name and the folder"
        raise InputError(f"There is no file {path}. {hint}.")
    if not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Save the draws to one, and give its name.")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path} is empty. Check that the program that writes it has finished.")
    if size > MOST_BYTES:
        raise InputError(
            f"{path} is {size / 1e9:.1f} GB, and the limit for one file is {MOST_BYTES / 1e9:.0f} GB. "
            "Thin the draws, or save only the columns that are inputs."
        )
    return size


@contextmanager
def decoding(source: Source, kind: str, extra: str | None = None) -> Iterator[None]:
    """Turn whatever a format's library raises for a damaged file, or for not being installed, into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        remedy = f"pip install 'apportion[{extra}]'" if extra else str(error)
        raise InputError(f"Reading {source}, which is {kind}, needs `{error.name}`: {remedy}") from error
    except Exception as error:
        raise InputError(
            f"Cannot read {source} as {kind} ({str(error).strip() or type(error).__name__}). "
            "If it was cut short or is still being written, copy or save it again."
        ) from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise _not_text(path) from None
    except OSError as error:
        if error.errno is None:  # A decompressor's complaint.
            raise
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the name and the file's permissions.") from None


def _not_text(path: Path) -> InputError:
    return InputError(
        f"{path} is not text, nor NetCDF, HDF5, Parquet, Excel, NumPy, R or MATLAB data. If it is a table, save it as "
        "CSV in UTF-8. If it is compressed, end its name in .gz, .bz2, .xz or .zip."
    )
