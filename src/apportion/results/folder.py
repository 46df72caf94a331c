"""An output folder. Only what an earlier `save` wrote there is replaced, and it is marked when it is out of date."""

from contextlib import suppress
from pathlib import Path

from apportion.errors import InputError
from apportion.results.result_json import FILE_NAME, FORMAT

OUT_OF_DATE = "out-of-date"
FILES = (FILE_NAME, "indices.csv", "indices.png", "report.html")

# The other files have no room for a mark, and are known by the company they keep.
_MARKS = {FILE_NAME: f'"{FORMAT}"', "report.html": '<body class="apportion">'}
_HEAD_BYTES = 2**14


def has_mark(path: Path, mark: str) -> bool:
    """Whether there is such a file, with this text near its start."""
    with suppress(OSError), path.open("rb") as file:
        return mark.encode() in file.read(_HEAD_BYTES)
    return False


def in_the_way(path: Path) -> InputError:
    return InputError(f"{path} exists, and apportion did not write it. Move it, or choose another folder.")


def saved_files(folder: Path) -> list[Path]:
    """Those of an earlier result.

    Raises:
        InputError: if a file of the user's own has one of their names.
    """
    marked = {name for name, mark in _MARKS.items() if has_mark(folder / name, mark)}
    found = [folder / name for name in FILES if (folder / name).exists()]
    if others := [path for path in found if path.name not in marked and (path.name in _MARKS or not marked)]:
        raise in_the_way(others[0])
    return found


def set_aside(folder: Path) -> bool:
    """Move an earlier result, if there is one, to where it cannot pass for that of an analysis that then fails."""
    if found := saved_files(folder):
        remove_out_of_date(folder)
        saved_files(folder / OUT_OF_DATE)
        try:
            (folder / OUT_OF_DATE).mkdir(exist_ok=True)
            for path in found:
                path.rename(folder / OUT_OF_DATE / path.name)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    return bool(found)


def remove_out_of_date(folder: Path) -> None:
    with suppress(OSError, InputError):  # what is not ours stays
        for path in saved_files(folder / OUT_OF_DATE):
            path.unlink()
        (folder / OUT_OF_DATE).rmdir()
