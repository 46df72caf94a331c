"""Plain tables: a row for each draw and a column for each input."""

from apportion.draws.assemble import Table
from apportion.readers.columns import read_columns
from apportion.readers.layout import find_layout
from apportion.readers.source import ChooseColumns, Source


def recognises(source: Source) -> bool:
    return True


def read(source: Source, choose: ChooseColumns) -> Table:
    layout = find_layout(source, source.content())
    roles = choose([name for name in layout.names if name], str(source))
    frame, notes = read_columns(source, layout, roles.numbers, roles.labels)
    if "stepsize__" in layout.names:
        notes.append("These are Stan's draws without Stan's comments, so any saved warm-up is still among them.")
    return Table(str(source), frame, roles, source.locator(frame.index), (*layout.notes, *notes))
