"""A file to read: the checks that come before any format, and its lines of text."""

import filecmp
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from apportion.draws.roles import Roles
from apportion.errors import InputError

MOST_BYTES = 2_000_000_000

# Given a file's column names and what to call the file, says which columns to read.
ChooseColumns: TypeAlias = Callable[[Sequence[str], str], Roles]

# A spreadsheet quotes a comment that holds its separator. Its own `#N/A` and `#DIV/0!` are values, not comments.
_COMMENT = re.compile(r'\s*"?#(?!N/A\b|[A-Z/0]+[!?])')


@dataclass(frozen=True)
class Source:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def at(self, line: int) -> str:
        return f"line {line} of {self}"

    def locator(self, lines: pd.Index) -> Callable[[int], str]:
        """Says where a table's rows are, without keeping the text in memory."""
        unread = Source(self.path)
        return lambda row: unread.at(lines[row])

    @cached_property
    def lines(self) -> list[str]:
        """The text, split at line ends. The last item is empty if the file ends in one."""
        not_text = InputError(
            f"{self} is not UTF-8 text. If it is a table, save it as CSV in UTF-8. If it is compressed, unpack it. "
            "If it is NetCDF, open it with xarray or ArviZ and pass the object."
        )
        try:
            text = self.path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise not_text from None
        except OSError as error:
            raise _unreadable(self.path, error) from None
        if "\0" in text:
            raise not_text
        return text.split("\n")

    @cached_property
    def comments(self) -> dict[int, str]:
        """The text of each comment, by line number."""
        return {
            number: line.replace("#", "", 1).strip()
            for number, line in enumerate(self.lines, start=1)
            if "#" in line and _COMMENT.match(line)
        }

    def content(self) -> list[int]:
        """The numbers of the lines that are neither blank nor comments."""
        comments = self.comments
        return [
            number
            for number, line in enumerate(self.lines, start=1)
            if line and not line.isspace() and number not in comments
        ]


def open_sources(paths: Sequence[Path]) -> Iterator[Source]:
    """Check all the files before reading any, then hand them over one by one so that only one is in memory."""
    by_size: dict[int, list[Path]] = {}
    for path in paths:
        try:
            same_size = by_size.setdefault(_checked_size(path), [])
            twin = next((other for other in same_size if filecmp.cmp(other, path, shallow=False)), None)
        except OSError as error:
            raise _unreadable(path, error) from None
        if twin is not None:
            cause = "is given twice" if twin.samefile(path) else f"is a copy of {twin}"
            raise InputError(f"{path} {cause}, so its draws would count double. Give each chain once.")
        same_size.append(path)
    return map(Source, paths)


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


def _unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}. Check the name and the file's permissions.")
