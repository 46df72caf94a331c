"""Plain tables: a row for each draw and a column for each input, or a row for each value."""

from dataclasses import replace

from apportion.draws.long_form import long_columns, widen
from apportion.draws.roles import is_label
from apportion.draws.table import ChooseColumns, Table
from apportion.errors import InputError
from apportion.names import require_unique
from apportion.readers.columns import read_columns
from apportion.readers.layout import find_layout
from apportion.readers.source import Source


def recognises(source: Source) -> bool:
    return True


def read(source: Source, choose: ChooseColumns, separator: str | None = None) -> Table:
    first = source.head[0][1].lstrip() if source.head else ""
    if first.startswith(("<?xml", "<sbml")):
        raise InputError(f"{source} is XML, not a table of draws. If it is an SBML model, load it with `sbml`.")
    if first.startswith(('{"', "{\n")):
        raise InputError(f"{source} is JSON, not a table. If it holds draws, load it with `json` and pass the mapping.")
    layout = find_layout(source, separator=separator)
    names = [name for name in layout.names if name]
    if long_columns(names):
        require_unique(names, str(source))
        frame, notes = read_columns(source, layout, [n for n in names if not is_label(n)], [*filter(is_label, names)])
        if wide := widen(str(source), frame, source.locator(frame.index), choose):
            return replace(wide, notes=(*layout.notes, *notes, *wide.notes))
    roles = choose(names, str(source))
    frame, notes = read_columns(source, layout, roles.numbers, roles.labels)
    if "stepsize__" in names:
        notes.append("These are Stan's draws without Stan's comments, so any saved warm-up is still among them.")
    return source.table(frame, roles, [*layout.notes, *notes])
