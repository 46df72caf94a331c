"""The ensembles that PEST++ writes with `ies_csv_by_reals(false)`. Its others are plain tables."""

import re
from dataclasses import replace

import pandas as pd

from apportion.draws.tables import ChooseColumns, Table
from apportion.readers.delimited import find_layout, read_columns
from apportion.readers.source import Source

_HEADER = re.compile(r'"?var_name(\W+(\d+|base)){2,}\W*$', re.IGNORECASE)  # The realizations' names follow.


def recognises(source: Source) -> bool:
    return any(_HEADER.match(text) for _, text in source.head[:5])


def read(source: Source, choose: ChooseColumns) -> Table:
    layout = find_layout(source, header=next(line for line, text in source.head if _HEADER.match(text)))
    label, *realizations = layout.names
    frame, notes = read_columns(source, layout, realizations, [label])
    names = list(map(str, frame.pop(label)))
    roles = replace(choose(names, str(source)), unsure={})
    rows = pd.DataFrame(frame.to_numpy().T, columns=names)
    note = f"Took each column of {source} as a realization, and each row as a parameter."
    return Table(str(source), rows, roles, lambda row: f"column {row + 2} of {source}", (note, *notes))
