"""GNU MCSim's Markov chains: a table from `iter` to `LnPosterior`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from apportion.draws.tables import ChooseColumns, Table
from apportion.names import list_names
from apportion.readers.delimited import find_layout, read_columns
from apportion.readers.source import Source


def recognises(source: Source) -> bool:
    return any(text.startswith("iter\t") and "\tLnPosterior" in text for _, text in source.head[:5])


def read(source: Source, choose: ChooseColumns) -> Table:
    layout = find_layout(source, whole=True)
    roles = choose([name for name in layout.names if name], str(source))
    frame, notes = read_columns(source, layout, roles.numbers, roles.labels, whole=True)
    notes += source.unfinished_notes()
    steps = np.diff(pd.to_numeric(frame["iter"].iloc[:3], errors="coerce")) if "iter" in frame else np.empty(0)
    if len(steps) == 2 and steps[0] > steps[1] > 0:
        frame = frame.iloc[1:]
        notes.append("Dropped the starting point, which MCSim prints even when only the end of the chain is asked for.")
    if subjects := [name for name in roles.inputs if "." in name.partition("(")[2]]:
        notes.append(f"These belong to subjects or other levels below the population: {list_names(subjects)}.")
    return replace(source.table(frame, roles, [*layout.notes, *notes]), has_burn_in=True)
