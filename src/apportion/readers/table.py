"""Plain tables: a row for each draw and a column for each input."""

from apportion.draws.table import ChooseColumns, Table
from apportion.readers.columns import read_columns
from apportion.readers.layout import find_layout
from apportion.readers.source import Source


def recognises(source: Source) -> bool:
    return True


def read(source: Source, choose: ChooseColumns) -> Table:
    layout = find_layout(source)
    roles = choose([name for name in layout.names if name], str(source))
    frame, notes = read_columns(source, layout, roles.numbers, roles.labels)
    if "stepsize__" in layout.names:
        notes.append("These are Stan's draws without Stan's comments, so any saved warm-up is still among them.")
    return source.table(frame, roles, [*layout.notes, *notes])
