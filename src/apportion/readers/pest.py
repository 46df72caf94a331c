"""The ensembles that PEST++ writes with `ies_csv_by_reals(false)`. Its others are plain tables."""

import re
from dataclasses import replace

import pandas as pd

from apportion.draws.tables import ChooseColumns, Table
from apportion.readers.delimited import find_layout, read_columns
from apportion.readers.source import Source


def recognises(source: Source) -> bool:
    """Its realizations are numbered, apart from one called `base`."""
    return bool(source.head and re.match(r'"?var_name(\W+(\d+|base)){2,}\W*$', source.head[0][1], re.IGNORECASE))


def read(source: Source, choose: ChooseColumns) -> Table:
    layout = find_layout(source, header=source.head[0][0])
    label, *realizations = layout.names
    frame, notes = read_columns(source, layout, realizations, [label])
    names = list(map(str, frame.pop(label)))
    roles = replace(choose(names, str(source)), unsure={})
    rows = pd.DataFrame(frame.to_numpy().T, columns=names)
    note = f"Took each column of {source} as a realization, and each row as a parameter."
    return Table(str(source), rows, roles, lambda row: f"column {row + 2} of {source}", (note, *notes))
