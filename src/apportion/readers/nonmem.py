"""NONMEM's estimation output, which is refused: it looks like a plain table, but its rows are not draws."""

from apportion.draws.table import ChooseColumns, Table
from apportion.errors import InputError
from apportion.readers.source import Source


def recognises(source: Source) -> bool:
    title, header = [*(text for _, text in source.head[:2]), "", ""][:2]
    return title.startswith("TABLE NO.") and header.split()[:1] in (["ITERATION"], ["NAME"])


def read(source: Source, choose: ChooseColumns) -> Table:
    raise InputError(
        f"{source} is NONMEM's estimation output, whose rows include estimates and standard errors. Save the draws "
        "alone as a table, or pass the estimates and their covariance matrix to `Gaussian`."
    )
