"""Saving and printing what a command found."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import apportion as ap
from apportion.cli.terminal import ExitStatus, say
from apportion.errors import InputError
from apportion.names import quote
from apportion.results.folder import OUT_OF_DATE, set_aside
from apportion.results.result_json import FILE_NAME
from apportion.storage import sha256

if TYPE_CHECKING:
    from apportion.results.outcome import Outcome


def require_writable(folder: Path) -> None:
    """Fail now, and not after the model runs."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot write to {folder}: {reason}. Choose another --out.") from error


@contextmanager
def replacing(folder: Path) -> Iterator[None]:
    """Keep the folder's earlier result out of sight until a new one is saved, even if this process is killed."""
    moved = set_aside(folder)
    try:
        yield
    finally:
        if moved and (folder / OUT_OF_DATE / FILE_NAME).exists():
            say(f"apportion: the earlier result is now in {folder / OUT_OF_DATE}", sys.stderr)


def labelled(result: "Outcome", labels: Mapping[str, str], units: Mapping[str, str]) -> "Outcome":
    """Outputs' names are known only after the runs, which a misspelt one must not cost. So it is only reported."""
    for kind, name, text in [
        *(("labels", *own) for own in labels.items()),
        *(("units", *own) for own in units.items()),
    ]:
        try:
            if not isinstance(result, ap.Result):
                raise InputError("This method's report takes none.")
            result = result.labelled(**{kind: {name: text}})
        except InputError as error:
            say(f"apportion: the {kind[:-1]} of {quote(name)} is left out. {error}", sys.stderr)
    return result


def hand_over(result: "Outcome", arguments: Namespace, out: Path, sources: Iterable[Path]) -> ExitStatus:
    """Save the result in `out`, with the hashes of the user's `sources` in its audit trail, and print it."""
    from apportion.report.render import render

    hashes = {str(path): digest for path in sources if (digest := sha256(path))}
    result = labelled(replace(result, files={**result.files, **hashes}), dict(arguments.label), dict(arguments.unit))
    result.save(out, withheld=arguments.show_withheld)
    table = result.to_frame()
    any_withheld = "status" in table and (table["status"] == "withheld").any()
    if not arguments.quiet:
        say(f"{render(result, withheld=arguments.show_withheld).rstrip()}\n\nSaved in {arguments.out}")
    elif any_withheld:
        say(f"apportion: some outputs were withheld; {arguments.out / 'report.html'} says why", sys.stderr)
    return ExitStatus.WITHHELD if any_withheld else ExitStatus.DONE
