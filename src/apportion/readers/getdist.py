"""The headerless chains of getdist, CosmoMC and MontePython: a weight, minus the log posterior, and the parameters."""

import re
from dataclasses import replace
from pathlib import Path

from apportion.draws.tables import ChooseColumns, Table
from apportion.errors import InputError
from apportion.names import count_of, list_names
from apportion.readers.delimited import Layout, read_columns
from apportion.readers.fields import parse_number
from apportion.readers.source import Source, open_source


def recognises(source: Source) -> bool:
    cells = source.head[0][1].split() if source.head else []
    return len(cells) > 2 and None not in map(parse_number, cells[:3]) and _names_file(source.path) is not None


def _names_file(chain: Path) -> Path | None:
    """`root.paramnames` serves `root.txt`, `root_1.txt` and `root.1.txt`. MontePython's serves its whole folder."""
    stem = chain.name.rpartition(".txt")[0]
    found = [chain.with_name(f"{root}.paramnames") for root in (stem, re.sub(r"[._]\d+$", "", stem))]
    found += sorted(chain.parent.glob("*_.paramnames")) if "__" in stem else []
    return next((path for path in found if stem and path.is_file()), None)


def read(source: Source, choose: ChooseColumns) -> Table:
    listing = open_source(_names_file(source.path) or source.path)
    listed = [text.split()[0] for _, text in listing.lines()]
    names = ["weight", "minuslogpost", *(name.removesuffix("*") for name in listed)]
    if (width := len(source.head[0][1].split())) != len(names):
        raise InputError(
            f"{listing} names {count_of(len(listed), 'parameter')}, but {source} has {width - 2:,} after its weight "
            "and posterior. Put the names of this chain beside it."
        )
    roles = choose(names, str(source))
    frame, notes = read_columns(source, Layout(" ", names, [], None, 1, ()), roles.numbers, roles.labels, whole=True)
    notes += [f"Took the names from {listing}.", *source.unfinished_notes()]
    if derived := [name[:-1] for name in listed if name.endswith("*") and name[:-1] in roles.inputs]:
        notes.append(f"These are marked as derived from the others: {list_names(derived)}.")
    # MontePython's steps are a Markov chain only once it has stopped changing its proposal.
    updates = [line for line, comment in source.comments.items() if "update proposal" in comment]
    if updates and (early := frame.index < max(updates)).any() and not early.all():
        frame = frame[~early]
        notes.append(f"Dropped the warm-up of {source}, up to the last update of the proposal.")
    return replace(source.table(frame, roles, notes), has_burn_in=True, files=listing.files)
