"""CODA files of JAGS and BUGS: a file for each chain, with the variables one below another, and an index to them."""

import re
from collections.abc import Sequence
from functools import partial
from glob import escape
from pathlib import Path

import numpy as np
import pandas as pd

from apportion.draws.tables import ChooseColumns, Table, require_room
from apportion.errors import InputError
from apportion.names import count_of, quote
from apportion.readers.delimited import Layout, read_columns
from apportion.readers.fields import find_separator, read_fields
from apportion.readers.source import Source, open_source, open_sources

_INDEX_LINE = re.compile(r"\s*+(?=\S*[^\W\d])\S++\s+(\d{1,12})\s+(\d{1,12})\s*")
_CHAIN_LINE = re.compile(r"\s*\d+\s+\S+\s*")


def gather(sources: Sequence[Source]) -> tuple[Source, list[Source]] | None:
    """The index and its chains, if these are CODA files. Whichever of them is not given is looked for beside them."""
    indexes = [source for source in sources if _is_index(source)]
    chains = [source for source in sources if source not in indexes]
    if len(indexes) > 1:
        raise InputError(
            f"{indexes[0]} and {indexes[1]} are both CODA indexes. Give one, with the chains it describes."
        )
    if indexes and chains:
        return indexes[0], chains
    if indexes:
        if beside := _chains_beside(indexes[0].path):
            return indexes[0], open_sources(beside)
        if len(indexes[0].head) > 1 or "ind" in indexes[0].path.name.lower():
            raise InputError(f"{indexes[0]} is a CODA index, which holds no draws. Give the chains' files with it.")
    elif all(map(_is_chain, chains)):
        first = chains[0].path
        for path in sorted([*first.parent.glob("*[iI]ndex*"), *first.parent.glob("*.ind")]):
            if first in _chains_beside(path) and _is_index(index := open_source(path)):
                return index, chains
        if "coda" in first.name.lower():
            raise InputError(f"{first} is a CODA chain, which cannot be read without its index. Give that file too.")
    return None


def read(index: Source, chains: Sequence[Source], choose: ChooseColumns) -> list[Table]:
    names, ranges = _ranges(index)
    roles = choose(["iteration", *names], str(index))
    wanted = {name: ranges[names.index(name)] for name in roles.numbers}
    require_room(str(index), ranges[-1].stop, 2)
    tables = []
    for source in chains:
        layout = Layout(find_separator(source, source.head), ["iteration", "value"], [], None, 1, ())
        stacked, notes = read_columns(source, layout, layout.names, [], whole=True)
        if source.unfinished:
            raise InputError(
                f"There is no line end on {source.at(source.unfinished)}, so it may be cut short. Copy the file again."
            )
        if len(stacked) != ranges[-1].stop or any(dtype.kind != "f" for dtype in stacked.dtypes):
            raise InputError(
                f"{source} has {count_of(len(stacked), 'line')}, but {index} describes {ranges[-1].stop:,} lines "
                "of numbers. Check that the run finished, and that both files come from it."
            )
        frame = _side_by_side(source, stacked, wanted)
        locate = partial(_iteration_at, source, frame["iteration"])
        tables.append(Table(str(source), frame, roles, locate, tuple(notes), index.files | source.files))
    return tables


def _iteration_at(source: Source, iterations: pd.Series, row: int) -> str:
    return f"iteration {iterations[row]:.0f} of {source}"


def _is_index(source: Source) -> bool:
    """The first variable starts at line 1, and the next where it ends. A list of bounds may look alike otherwise."""
    found = [_INDEX_LINE.fullmatch(text) for _, text in source.head[:2]]
    ends = [int(number) for match in found if match for number in match.groups()]
    if not (found and found[0] and ends[0] == 1):
        return False
    return "index" in source.path.name.lower() or (all(found) and (len(ends) == 2 or ends[2] == ends[1] + 1))


def _is_chain(source: Source) -> bool:
    return bool(source.head) and all(_CHAIN_LINE.fullmatch(text) for _, text in source.head[:5])


def _chains_beside(index: Path) -> list[Path]:
    """JAGS writes CODAindex.txt and CODAchain1.txt, WinBUGS codaIndex.txt and coda1.txt, and BUGS x.ind and x.out."""
    stem = re.sub("index$", "", index.stem, flags=re.IGNORECASE)
    suffix = ".out" if index.suffix == ".ind" else index.suffix
    pattern = re.compile(f"{re.escape(stem)}(?i:chain)?\\d*{re.escape(suffix)}")
    found = [path for path in index.parent.glob(f"{escape(stem)}*") if pattern.fullmatch(path.name) and path != index]
    return sorted(found, key=lambda path: (len(path.name), path.name))


def _ranges(index: Source) -> tuple[list[str], list[range]]:
    names: list[str] = []
    ranges: list[range] = []
    for line, cells in read_fields(index, " "):
        start = ranges[-1].stop if ranges else 0
        found = _INDEX_LINE.fullmatch(" ".join(cells))
        if not found or int(found[1]) != start + 1 or int(found[2]) <= start:
            raise InputError(
                f"Expected a name, the line number {start + 1} and a last line number on {index.at(line)}. "
                "Use the index as the sampler wrote it."
            )
        names.append(cells[0])
        ranges.append(range(start, int(found[2])))
    return names, ranges


def _side_by_side(source: Source, stacked: pd.DataFrame, wanted: dict[str, range]) -> pd.DataFrame:
    iterations, values = stacked["iteration"].to_numpy(), stacked["value"].to_numpy()
    first, span = next(iter(wanted.items()))
    shared = iterations[span.start : span.stop]
    if (back := ~(np.diff(shared) > 0)).any():
        place = source.at(stacked.index[span.start + int(back.argmax()) + 1])
        raise InputError(
            f"The iterations of {quote(first)} do not rise on {place}. Check that the index belongs to this chain."
        )
    for name, own in wanted.items():
        if not np.array_equal(iterations[own.start : own.stop], shared):
            raise InputError(
                f"{quote(name)}, from {source.at(stacked.index[own.start])}, was not saved at the same iterations as "
                f"{quote(first)}. Name variables that were monitored together with `select=` (`--inputs`)."
            )
    return pd.DataFrame({"iteration": shared} | {name: values[own.start : own.stop] for name, own in wanted.items()})
